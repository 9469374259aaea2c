"""Finds a plugin by name: built in, by entry point, or by dotted path."""

import importlib
import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Any

from pcd.errors import PcdError, PluginError, first_line, quote, suggest


def find_plugin(kind: str, name: str, built_in: Mapping[str, object]) -> Any:
    """The entry points of the kind "proposer" are in the group `pcd.proposers`, and so on."""
    if name in built_in:
        return built_in[name]
    installed = entry_points(group=f"pcd.{kind.replace(' ', '_')}s")
    if name in installed.names:
        return _import(installed[name].module, installed[name].attr or "")
    module, _, attribute = name.rpartition(":" if ":" in name else ".")
    if not module:
        known = {*built_in, *installed.names}
        raise PluginError(f"no {kind} is named {quote(name)}{suggest(name, known)}")
    return _import(module, attribute)


@contextmanager
def blaming(who: str) -> Iterator[None]:
    """Names a plugin as the cause of whatever it raises."""
    try:
        yield
    except PcdError:
        raise
    except Exception as error:
        raise PluginError(f"{who} raised {type(error).__name__}: {first_line(error)}") from error


def _import(module_name: str, attribute: str) -> Any:
    try:
        found: Any = importlib.import_module(module_name)
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name
        if missing and f"{module_name}.".startswith(f"{missing}."):
            raise PluginError(f"no module is named {quote(module_name)}") from None
        raise PluginError(f"importing {module_name} failed: {first_line(error)}") from error
    for name in attribute.split("."):
        if not hasattr(found, name):
            classes = [key for key, _ in inspect.getmembers(found, inspect.isclass)]
            raise PluginError(f"{module_name} has no class {quote(name)}{suggest(name, classes)}")
        found = getattr(found, name)
    return found
