"""The route of a request that puts the model to work."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from pcd.server.body import parse, read_bytes
from pcd.server.service import service_of

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

# Nobody receives this status. It is nginx's for the same event, and shows in the log and metrics.
_CLIENT_LEFT = 499


class WorkRoute(APIRoute):
    """Takes a place in the queue, applies the limits, and drops the work if the client leaves."""

    def get_route_handler(self) -> Handler:
        validate_and_answer = super().get_route_handler()

        async def work(request: Request, data: bytes) -> Response:
            service = service_of(request)
            tokenizer = (await service.engine()).runtime.prompt.tokenizer
            document = await parse(data, tokenizer.encode, service.settings.max_tokens)
            return await validate_and_answer(_ReadRequest(request, data, document))

        async def handle(request: Request) -> Response:
            service = service_of(request)
            # The place comes before the body, so that the queue bounds uploads' memory too.
            with service.place():
                try:
                    data = await read_bytes(request, service.settings)
                    return await _while_connected(request, work(request, data))
                except ClientDisconnect:
                    return Response(status_code=_CLIENT_LEFT)

        return handle


class _ReadRequest(Request):
    """Hands FastAPI a body that is already decoded and parsed."""

    def __init__(self, request: Request, data: bytes, document: Any) -> None:
        super().__init__(request.scope, request.receive)
        self._data, self._document = data, document

    async def body(self) -> bytes:
        return self._data

    async def json(self) -> Any:
        return self._document


async def _while_connected(request: Request, work: Coroutine[Any, Any, Response]) -> Response:
    answer = asyncio.ensure_future(work)
    # Once the body is read, the only message that can still come is the disconnection.
    departure = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, departure], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ClientDisconnect
        return answer.result()
    finally:
        departure.cancel()
        answer.cancel()  # This reaches the engine's future, and the scheduler drops the job.
