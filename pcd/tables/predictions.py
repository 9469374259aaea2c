"""Names the columns that hold our predictions, and knows them again in a file."""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain, count

import attrs

from pcd.tables.table import fold

_PROB = "_prob"


@attrs.frozen
class AddedColumns:
    values: Mapping[str, str]
    """From each field to the column of its value."""
    abstained: str
    error: str

    @classmethod
    def beside(cls, columns: Iterable[str], fields: Iterable[str]) -> "AddedColumns":
        """A name that is taken, in any letter case, gets `pcd_` before it, then `pcd2_`."""
        taken = set(map(fold, columns))

        def claim(name: str, *suffixes: str) -> str:
            prefixes = chain(["", "pcd_"], (f"pcd{number}_" for number in count(2)))
            while True:
                column = next(prefixes) + name
                wanted = {fold(column + suffix) for suffix in ("", *suffixes)}
                if taken.isdisjoint(wanted):
                    taken.update(wanted)
                    return column

        return cls(
            {name: claim(name, _PROB) for name in fields}, claim("abstained"), claim("error")
        )

    def prob(self, field: str) -> str:
        return self.values[field] + _PROB

    @property
    def names(self) -> list[str]:
        pairs = ((column, self.prob(field)) for field, column in self.values.items())
        return [*chain.from_iterable(pairs), self.abstained, self.error]


def is_prediction(column: str, columns: Collection[str]) -> bool:
    return fold(column + _PROB) in map(fold, columns)
