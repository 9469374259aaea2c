"""The lines of a text file, where one that is damaged spoils no other."""

import re
from collections.abc import Iterator
from pathlib import Path

from pcd.tables.table import TableError

MAX_LINE = 32 << 20
UNDECODED = (
    "the bytes are not text in this encoding; save the file as UTF-8, "
    "or give --encoding, such as cp1252 or utf-16"
)

_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    with path.open(encoding=encoding, errors="surrogateescape", newline="") as file:
        while line := file.readline(MAX_LINE):
            if len(line) == MAX_LINE:
                raise TableError(f"has a line over the limit of {MAX_LINE:,} characters")
            yield line


def is_undecoded(text: str) -> bool:
    return not text.isascii() and _ESCAPED_BYTE.search(text) is not None


def show_bytes(text: str) -> str:
    """Spells out the bytes that were not decoded, as in `caf\\xe9`."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
