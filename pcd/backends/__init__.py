"""Backends make executors. This is the only package that imports a tensor library."""

import platform
import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType

import attrs

from pcd.config import CacheConfig, EngineConfig
from pcd.core.executor import Executor
from pcd.core.scheduler import Scheduler
from pcd.errors import ModelError, PcdError, PluginError, first_line, quote
from pcd.models.files import locate
from pcd.plugins import find_plugin

Backend = Callable[[EngineConfig, CacheConfig], Executor]

DEFAULT_MODELS = {
    "mlx": "mlx-community/Qwen2.5-1.5B-Instruct-4bit",
    "torch": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
}


def choose(settings: EngineConfig) -> tuple[str, str]:
    """The names of the backend and of the model, with this platform's defaults."""
    apple = sys.platform == "darwin" and platform.machine() == "arm64"
    backend = settings.backend or ("mlx" if apple else "torch")
    usual = DEFAULT_MODELS.get(backend, DEFAULT_MODELS["torch"])
    return backend, usual if settings.model is None else settings.model


def load_executor(settings: EngineConfig, cache: CacheConfig) -> Executor:
    kind, name = choose(settings)
    backend: Backend = find_plugin("backend", kind, BUILT_IN)
    try:
        executor: object = backend(attrs.evolve(settings, backend=kind, model=name), cache)
    except PcdError:
        raise
    except Exception as error:
        raise ModelError(f"cannot load {name} with {kind}: {first_line(error)}") from error
    if not isinstance(executor, Executor):
        raise PluginError(f"the backend {kind} returned {quote(executor)}, not an Executor")
    return executor


def import_runner(kind: str) -> ModuleType:
    try:
        return import_module(f"pcd.backends.{kind}.runner")
    except ImportError as error:
        raise ModelError(
            f'the {kind} backend is not installed ({first_line(error)}); install the "{kind}" extra'
        ) from error


def _in_process(settings: EngineConfig, cache: CacheConfig) -> Executor:
    kind, name = choose(settings)
    folder = locate(name, settings.revision)
    return Scheduler(import_runner(kind).load(name, folder, settings), settings, cache)


BUILT_IN: dict[str, Backend] = {"mlx": _in_process, "torch": _in_process}
