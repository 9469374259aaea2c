"""Fills one pass: leases each tree's cached prefix, and takes slots for the rest."""

import attrs
import numpy as np

from pcd.cache.prefix import Lease, PrefixCache, Scope
from pcd.forest import Forest, Planting, pack
from pcd.request import Request
from pcd.tokens import Tokens, shared_length
from pcd.tree import Reading, Tree


@attrs.frozen(eq=False)
class _Entry:
    request: Request
    tree: Tree
    planting: Planting
    lease: Lease


class Packer:
    def __init__(self, cache: PrefixCache, model_layers: int) -> None:
        self._cache, self._model_layers = cache, model_layers
        self._entries: list[_Entry] = []
        self._read: list[tuple[_Entry, Reading]] = []
        self.size = 0

    @property
    def requests(self) -> list[Request]:
        return list(dict.fromkeys(entry.request for entry in self._entries))

    def cost(self, request: Request) -> int:
        """How many tokens the rest of the request's round would add to the pass."""
        total = 0
        previous: dict[Scope, Tokens] = {}
        for tree in sorted(request.unread, key=lambda tree: tree.stem):
            scope = self._scope(request, tree)
            shared = shared_length(tree.stem, previous.get(scope, ()))
            known = max(shared, self._cache.cached_length(scope, tree.stem))
            total += len(tree.stem) - known + len(tree.crown)
            previous[scope] = tree.stem
        return total

    def add(self, request: Request, limit: int) -> None:
        """Adds up to `limit` tokens of the request. A crown is never split."""
        start = self.size
        for tree in request.unread:
            room = limit - (self.size - start)
            scope = self._scope(request, tree)
            lease = self._cache.lease(scope, tree.stem)
            new = tree.stem[len(lease.slots) :][: max(0, room)]
            if new:
                lease = self._cache.extend(lease, new, self._cache.allocate(len(new)))
            # A crown over the limit runs once nothing else of its request is in the pass.
            fits = len(new) + len(tree.crown) <= room or (not new and self.size == start)
            crown = tree.crown if fits and len(lease.slots) == len(tree.stem) else None
            slots = self._cache.allocate(len(crown or ()))
            planting = Planting(lease.slots, new, scope.layers, crown, slots)
            self._entries.append(_Entry(request, tree, planting, lease))
            self.size += len(planting)
            if crown is None:
                return

    def forest(self) -> Forest:
        return pack([e.planting for e in self._entries if len(e.planting)], self._cache.pool.size)

    def deliver(self, readings: list[Reading]) -> None:
        """Hands out what the pass computed. `settle` must follow."""
        self._cache.commit()
        remaining = iter(readings)
        for entry in self._entries:
            request, planting = entry.request, entry.planting
            request.hold(entry.lease, computed=len(planting.new_tokens))
            request.tally.tokens_computed += len(planting)
            if planting.crown:
                request.readings.append(reading := next(remaining))
                self._read.append((entry, reading))
        for request in self.requests:
            request.tally.forward_passes += 1

    def settle(self) -> None:
        """Once the jobs have seen their readings, caches the paths that they kept."""
        for entry, reading in self._read:
            slots = entry.planting.crown_slots
            if reading.kept and not entry.request.is_over:
                crown, stem = entry.tree.crown, entry.tree.stem
                path = crown.path(reading.kept[0])
                lease = self._cache.lease(
                    entry.lease.node.scope, stem + tuple(crown.tokens[path].tolist())
                )
                if len(new := path[len(lease.slots) - len(stem) :]):
                    lease = self._cache.extend(lease, tuple(crown.tokens[new].tolist()), slots[new])
                    slots = np.delete(slots, new)
                entry.request.hold(lease, computed=len(new))
            self._cache.pool.give_back(slots)
        self._cache.commit()

    def abandon(self) -> None:
        """Leaves the cache as if the pass had never been planned."""
        for entry in self._entries:
            self._cache.release(entry.lease)
            self._cache.pool.give_back(entry.planting.crown_slots)
        self._cache.roll_back()

    def _scope(self, request: Request, tree: Tree) -> Scope:
        return Scope(request.namespace, tree.layers(self._model_layers))
