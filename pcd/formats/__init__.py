"""Prompt formats: built in, by entry point or by dotted path."""

from collections.abc import Mapping

from pcd.errors import PluginError, first_line, quote
from pcd.formats.chat import ChatFormat
from pcd.formats.worksheet import WorksheetFormat
from pcd.plugins import find_plugin
from pcd.proposers.asking import PromptFormat, Question

WORKSHEET = "worksheet"
"""The format of every stored file that names none."""

BUILT_IN: Mapping[str, type] = {"chat": ChatFormat, WORKSHEET: WorksheetFormat}


def make_format(name: str) -> PromptFormat:
    found = find_plugin("prompt format", name, BUILT_IN)
    try:
        found = found() if isinstance(found, type) else found
    except Exception as error:
        raise PluginError(f"cannot make a {found.__name__}: {first_line(error)}") from error
    if not isinstance(found, PromptFormat):
        raise PluginError(f"{quote(name)} is not a prompt format: derive it from ChatFormat")
    return found


__all__ = [
    "BUILT_IN",
    "WORKSHEET",
    "ChatFormat",
    "PromptFormat",
    "Question",
    "WorksheetFormat",
    "make_format",
]
