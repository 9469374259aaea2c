"""Who may use the server, and how much they may ask of it."""

import attrs

from pcd.errors import SchemaError
from pcd.schema import StructuredSchema
from pcd.schema.field import Field

MAX_DEPTH = 64
MAX_QUESTIONS = 400
MAX_OPTIONS = 255
MAX_LEVELS = 10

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


@attrs.frozen(kw_only=True)
class Settings:
    keys: tuple[str, ...] = attrs.field(default=(), repr=False)
    """With none, anybody who can reach the port may ask."""
    hosts: tuple[str, ...] = ()
    """Names that the server answers to, besides localhost and numeric addresses."""
    origins: tuple[str, ...] = ()
    """Web pages that may use the server, besides its own."""
    max_queue: int = 64
    """The most requests that may be uploading, waiting or running."""
    max_body: int = 2 << 20
    """In bytes, both as sent and decoded."""
    max_tokens: int = 65_536
    """In a request's whole JSON. The model's window bounds the context too."""
    upload_seconds: float = 30.0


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
