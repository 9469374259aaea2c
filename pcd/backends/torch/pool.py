"""The storage behind the prefix cache's slots."""

import torch


class KVPool:
    """For each layer, keys and values of shape [heads, slots, size]."""

    def __init__(self, cleared: bool) -> None:
        """Dense attention needs it `cleared`: it reads layers that a shallow pass never wrote.

        A mask hides a stray number there, but not a NaN.
        """
        self._cleared = cleared
        self._stores: dict[tuple[int, str], torch.Tensor] = {}

    @property
    def layers(self) -> int:
        return len(self._stores) // 2

    @property
    def slot_bytes(self) -> int:
        return sum(store[:, 0].nbytes for store in self._stores.values())

    def write(
        self, layer: int, slots: torch.Tensor, key: torch.Tensor, value: torch.Tensor, size: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns all of the layer's keys and values, which have at least `size` slots."""
        return (
            self._store((layer, "keys"), key, size).index_copy_(1, slots, key),
            self._store((layer, "values"), value, size).index_copy_(1, slots, value),
        )

    def _store(self, name: tuple[int, str], like: torch.Tensor, size: int) -> torch.Tensor:
        old = self._stores.get(name)
        if old is None or old.shape[1] < size:
            # The system need not provide uncleared memory until it is written.
            make = like.new_zeros if self._cleared else like.new_empty
            grown = make(like.shape[0], size, like.shape[2])
            if old is not None:
                grown[:, : old.shape[1]] = old
            self._stores[name] = grown
        return self._stores[name]
