"""Tools as OpenAI, Anthropic and MCP define them, and plain Python functions."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import attrs

from pcd.errors import SchemaError, quote, suggest
from pcd.schema.json_schema import Reader, Shape
from pcd.schema.python_types import is_record, parameters_of, schema_of
from pcd.schema.structured import StructuredSchema, memoized

_PARAMETER_KEYS = ("parameters", "inputSchema", "input_schema")
_SCHEMA_KEYS = (*_PARAMETER_KEYS, "outputSchema", "output_schema")


@attrs.frozen(eq=False)
class Tool:
    name: str
    description: str
    parameters: Shape
    function: Callable[..., Any] | None = None


class Toolbox:
    """Checked tools. An engine compiles each toolbox once."""

    def __init__(self, tools: Iterable[object]) -> None:
        if isinstance(tools, str | Mapping) or not isinstance(tools, Iterable):
            raise SchemaError(f"tools: expected a list of tools, got {quote(tools)}")
        self.tools: dict[str, Tool] = {}
        reader = Reader()
        for index, source in enumerate(tools):
            tool = _read(source, f"tools[{index}]", reader)
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise SchemaError(f"tools: {quote(tool.name)} appears twice")
        if not self.tools:
            raise SchemaError("tools: the list is empty; give at least one tool")
        self._schemas: dict[bool, StructuredSchema] = {}

    def choice(self, allow_none: bool) -> StructuredSchema:
        """The schema that picks a tool: an enum like any other, so a long one is shortlisted."""
        if allow_none not in self._schemas:
            choices: list[dict[str, Any]] = [
                {"value": tool.name, "description": tool.description.split("\n\n")[0] or None}
                for tool in self.tools.values()
            ]
            if allow_none:
                choices.append(
                    {
                        "value": None,
                        "label": "none",
                        "description": "No tool is needed, or none fits",
                    }
                )
            question = "Which tool should be called next?"
            self._schemas[allow_none] = StructuredSchema(
                {"tool": {"type": "enum", "description": question, "choices": choices}}
            )
        return self._schemas[allow_none]


Tools = Toolbox | Iterable[object]


def as_toolbox(tools: Tools) -> Toolbox:
    if isinstance(tools, Toolbox):
        return tools
    if isinstance(tools, list | tuple) and tools and all(map(inspect.isroutine, tools)):
        return _from_functions(tuple(tools))
    return memoized(Toolbox, tools)


_from_functions = lru_cache(maxsize=64)(Toolbox)


def _read(source: Any, where: str, reader: Reader) -> Tool:
    if callable(source):
        inner = getattr(source, "func", source)  # A partial is named after its function.
        name = getattr(inner, "__name__", type(inner).__name__)
        describe = schema_of if is_record(source) else parameters_of
        shape = reader.normalise(describe(source, f"tools.{name}"), f"tools.{name}")
        # A class would inherit the manual of its base, such as Pydantic's.
        about = inner.__doc__ if isinstance(inner, type) else inspect.getdoc(inner)
        return Tool(name, inspect.cleandoc(about or ""), _arguments(shape, name), source)
    if callable(getattr(source, "model_dump", None)):  # The MCP client's own objects.
        source = source.model_dump(exclude_none=True)
    if isinstance(source, Mapping):
        source = source.get("function", source)
    if not isinstance(source, Mapping):
        raise SchemaError(f"{where}: expected a function or its definition, got {quote(source)}")
    name, description = source.get("name"), source.get("description") or ""
    if not (isinstance(name, str) and name.strip() and isinstance(description, str)):
        raise SchemaError(f"{where}: needs a name, and a description that is text")
    for key, value in source.items():
        if isinstance(value, Mapping) and "properties" in value and key not in _SCHEMA_KEYS:
            raise SchemaError(f"tools.{name}: unknown key {quote(key)}{suggest(key, _SCHEMA_KEYS)}")
    given: object = next((source[key] for key in _PARAMETER_KEYS if source.get(key)), {})
    return Tool(name, description, _arguments(reader.normalise(given, f"tools.{name}"), name))


def _arguments(shape: Shape, name: str) -> Shape:
    if shape.setdefault("type", "object") != "object":
        raise SchemaError(f'tools.{name}: its parameters must be of type "object"')
    # A tool that says nothing of its arguments takes none.
    if not any(shape[key] for key in shape.keys() - {"type", "title", "description"}):
        return shape | {"properties": {}, "additionalProperties": False}
    return shape
