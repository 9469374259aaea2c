"""What a schema that arrives over HTTP may contain."""

import attrs

from pcd.errors import SchemaError
from pcd.field import Field
from pcd.schema import StructuredSchema
from pcd.server.settings import MAX_QUESTIONS

# These are plain data. Any other key, present or future, might name a class, a file or a model.
# "items" and "schema" become nothing but a grammar.
ALLOWED_KEYS = frozenset(
    {"name", "type", "path", "label", "description", "depends_on", "required", "omit_null"}
    | {"choices", "levels", "temperature", "min_prob", "fallback"}
    | {"max_tokens", "min_length", "max_length", "pattern", "format", "extract"}
    | {"minimum", "maximum", "min_items", "max_items", "items", "schema"}
)
_BLANK = Field(name="blank", type="boolean", path=("blank",))
_DEFAULTS = {key: getattr(_BLANK, key) for key in attrs.fields_dict(Field).keys() - ALLOWED_KEYS}


def check_schema(schema: StructuredSchema) -> None:
    """Looks at the built fields, so that it holds for every way of writing a schema."""
    if (count := len(schema.fields)) > MAX_QUESTIONS:
        raise SchemaError(f"the schema has {count:,} fields; the limit is {MAX_QUESTIONS}")
    for name, field in schema.fields.items():
        for key in sorted(_DEFAULTS):
            if getattr(field, key) != _DEFAULTS[key]:
                raise SchemaError(
                    f"fields.{name}.{key}: is not allowed over HTTP; start the server with a "
                    "config that has it, and ask for that by name"
                )


def is_allowed(schema: StructuredSchema) -> bool:
    try:
        check_schema(schema)
    except SchemaError:
        return False
    return True
