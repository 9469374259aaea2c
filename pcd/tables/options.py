"""What the user can say about a file."""

import attrs

from pcd.tables.text import TextSource


@attrs.frozen(kw_only=True)
class ReadOptions:
    text: TextSource = attrs.field(factory=TextSource)
    encoding: str = "utf-8-sig"
    separator: str | None = None
    sheet: str | None = None
    header_line: int | None = None
