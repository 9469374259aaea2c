"""A proposer whose choices depend on the request: the files that a diff names."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import attrs

from pcd import Candidate, Context, Field, Proposal

# A file's header in a unified diff. With both lines, a removed "-- comment" is not taken for one.
_HEADER = re.compile(r"^--- (?:a/)?([^\t\r\n]+).*\n\+\+\+ (?:b/)?([^\t\r\n]+).*\n@@ ", re.MULTILINE)


@attrs.frozen
class DiffFileProposer:
    """Offers each changed file. The context is a diff, or a record that has one under "diff"."""

    ignore: Sequence[str] = ()
    """Patterns of paths to leave out, from the field's `proposer_args`."""

    def propose(self, field: Field, context: Context) -> Proposal:
        source = context.original
        diff = source.get("diff", "") if isinstance(source, Mapping) else context.text
        paths = {old if new == "/dev/null" else new for old, new in _HEADER.findall(diff)}
        kept = (path for path in paths if not any(fnmatchcase(path, p) for p in self.ignore))
        # Sorted, so that the order of the files changes no answer.
        return Proposal([Candidate(path) for path in sorted(kept)], layout="enum")
