"""Reads a request's JSON within the limits on bytes, nesting and tokens."""

import asyncio
import io
import json
import sys
from collections.abc import Callable, Sized
from typing import Any

from starlette.requests import Request

from pcd.errors import PcdError, TooLongError, first_line, quote
from pcd.server.replies import Refusal
from pcd.server.settings import MAX_DEPTH, Settings

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TEXT_ONLY = "this server reads text only"

# Counting goes by pieces, so that it stops soon after the limit.
_PIECE_CHARACTERS = 16_384


async def read_bytes(request: Request, settings: Settings) -> bytes:
    _check_type(request.headers.get("content-type", ""))
    _check_size(int(request.headers.get("content-length", 0)), settings)
    data = bytearray()
    try:
        async with asyncio.timeout(settings.upload_seconds):
            async for chunk in request.stream():
                data += chunk
                _check_size(len(data), settings)
    except TimeoutError:
        problem = f"the body did not arrive within {settings.upload_seconds:g} s"
        raise Refusal(408, "timeout_error", problem, {"Connection": "close"}) from None
    decoded = _decode(data, request.headers.get("content-encoding", "identity"), settings)
    _check_size(len(decoded), settings)
    return decoded


async def parse(data: bytes, encode: Callable[[str], Sized], max_tokens: int) -> Any:
    """`encode` gives the tokens of a text."""
    if len(data) <= max_tokens:  # No token is shorter than a byte.
        return _load(data)[0]
    return await asyncio.to_thread(_load_and_count, data, encode, max_tokens)


def _check_type(content_type: str) -> None:
    kind = content_type.partition(";")[0].strip().lower()
    if kind == "multipart/form-data":
        raise PcdError(f"a multipart body carries images, and {TEXT_ONLY}")
    if kind != "application/json":
        raise Refusal(415, "api_usage_error", "send Content-Type: application/json")


def _check_size(size: int, settings: Settings) -> None:
    if size > settings.max_body:
        problem = f"the body is over the limit of {settings.max_body:,} bytes; see --max-body"
        raise Refusal(413, "request_too_large", problem)


def _decode(data: bytearray, encoding: str, settings: Settings) -> bytes:
    """At most one byte more than the limit."""
    if encoding.lower() == "identity":
        return bytes(data)
    if encoding.lower() != "zstd":
        problem = f"the only Content-Encoding understood is zstd, not {quote(encoding)}"
        raise Refusal(415, "api_usage_error", problem, {"Accept-Encoding": "zstd"})
    try:
        with zstd.ZstdFile(io.BytesIO(data)) as file:
            return file.read(settings.max_body + 1)
    except (zstd.ZstdError, EOFError) as error:
        raise PcdError(f"the body is not zstd: {first_line(error)}") from None


def _load(data: bytes) -> tuple[Any, str]:
    """The document, and its text with no escapes or indentation to add to its tokens."""
    too_deep = PcdError(f"the body is nested more than {MAX_DEPTH} deep")
    try:
        document = json.loads(data)
        # Python reads NaN and 1e999, which JSON does not have and no reply could carry.
        text = json.dumps(document, ensure_ascii=False, allow_nan=False)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise PcdError(f"the body is not JSON: {first_line(error)}") from None
    if _is_too_deep(document):
        raise too_deep
    return document, text


def _is_too_deep(document: object) -> bool:
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [child for c in containers for child in (c.values() if isinstance(c, dict) else c)]
    return True


def _load_and_count(data: bytes, encode: Callable[[str], Sized], max_tokens: int) -> Any:
    document, text = _load(data)
    count = 0
    for start in range(0, len(text), _PIECE_CHARACTERS):
        count += len(encode(text[start : start + _PIECE_CHARACTERS]))
        if count > max_tokens:
            raise TooLongError(f"the request has over {max_tokens:,} tokens; see --max-tokens")
    return document
