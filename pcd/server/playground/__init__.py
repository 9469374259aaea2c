"""The page at `/`, with its script and styles."""

from importlib.resources import files

from fastapi import APIRouter, Response

router = APIRouter(include_in_schema=False)

_FILES = {
    "/": ("index.html", "text/html"),
    "/playground.css": ("playground.css", "text/css"),
    "/playground.js": ("playground.js", "text/javascript"),
    "/snippets.js": ("snippets.js", "text/javascript"),
    "/examples.json": ("examples.json", "application/json"),
}
# The browser itself then refuses outside assets, inline scripts, and framing by another site.
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"


def _add(path: str, name: str, media_type: str) -> None:
    content = files(__name__).joinpath(name).read_bytes()

    @router.get(path)
    async def asset() -> Response:
        return Response(
            content, headers={"Content-Security-Policy": _POLICY}, media_type=media_type
        )


for _path, (_name, _media_type) in _FILES.items():
    _add(_path, _name, _media_type)
