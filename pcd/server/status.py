"""What the server says of itself: its model, its health and its metrics."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from typing_extensions import TypedDict

from pcd.server.replies import ErrorBody, Refusal
from pcd.server.service import RETRY_SOON, CurrentCaller, service_of

router = APIRouter()
probes = APIRouter()

# The names that the hosted APIs' clients ask for by default.
_ALIASES = ("jev-latest", "gpt-6-luna")


class TypeSafeModel(TypedDict):
    name: str
    description: str
    release_date: str


class OpenAIModel(TypedDict):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str


class Models(TypedDict):
    object: Literal["list"]
    models: list[TypeSafeModel]
    data: list[OpenAIModel]


class Status(TypedDict):
    status: Literal["ok"]


@router.get("/v1/models")
async def models(caller: CurrentCaller) -> Models:
    """The loaded model and its aliases, for both protocols. The date is the server's start."""
    started, names = caller.service.started, (caller.model, *_ALIASES)
    about, day = f"{caller.model}, run locally by pcd", started.date().isoformat()
    created = int(started.timestamp())
    return Models(
        object="list",
        models=[TypeSafeModel(name=name, description=about, release_date=day) for name in names],
        data=[
            OpenAIModel(id=id_, object="model", created=created, owned_by="pcd") for id_ in names
        ],
    )


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Counters for Prometheus."""
    text = generate_latest(service_of(request).metrics.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


@probes.get("/health")
async def health() -> Status:
    """Succeeds as long as the process answers."""
    return Status(status="ok")


@probes.get("/ready", responses={503: {"model": ErrorBody, "description": "Not yet."}})
async def ready(request: Request) -> Status:
    """Succeeds once the model has loaded."""
    if not service_of(request).ready:
        raise Refusal(503, "api_error", "the model is loading", RETRY_SOON)
    return Status(status="ok")
