"""Writes a file or a folder whole, or not at all."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pcd.errors import PcdError


@contextmanager
def draft_of(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` unless the block raises."""
    target = Path(path).resolve()
    try:
        with TemporaryDirectory(prefix=".pcd-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            yield draft
            draft.replace(target)
    except OSError as error:
        raise PcdError(f"cannot write {path}: {error.strerror or error}") from None


def check_output(path: str | os.PathLike[str], replaceable: Callable[[Path], bool]) -> None:
    """Refuses a file that could not or must not be written, before the long work that fills it."""
    target = Path(path).resolve()
    if target.exists() and not (
        target.is_file() and (not target.stat().st_size or replaceable(target))
    ):
        raise PcdError(f"cannot write {path}: something else has that name; choose another")
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise PcdError(f"cannot write {path}: its folder is missing or read-only")
