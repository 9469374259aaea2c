"""What the user can say about a file."""

import codecs

import attrs

from pcd.errors import quote
from pcd.tables.table import TableError
from pcd.tables.text import TextSource


def _codec(encoding: str) -> str:
    """UTF-8 under any name may begin with a byte-order mark."""
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        raise TableError(f"unknown encoding {quote(encoding)}; try cp1252 or utf-16") from None
    return "utf-8-sig" if name == "utf-8" else name


@attrs.frozen(kw_only=True)
class ReadOptions:
    text: TextSource = attrs.field(factory=TextSource)
    encoding: str = attrs.field(default="utf-8", converter=_codec)
    separator: str | None = None
    sheet: str | None = None
    header_line: int | None = None

    def __attrs_post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise TableError(r"the separator must be one character, such as ; or \t")
        if self.header_line is not None and self.header_line < 1:
            raise TableError(f"the header's line counts from 1, so it cannot be {self.header_line}")
