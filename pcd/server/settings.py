"""Who may use the server, and how much they may ask of it."""

import attrs

MAX_DEPTH = 64
MAX_QUESTIONS = 400
MAX_OPTIONS = 255
MAX_LEVELS = 10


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
