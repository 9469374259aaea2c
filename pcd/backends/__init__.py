"""Backends make executors. This is the only package that imports a tensor library."""

import platform
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType

import attrs

from pcd.config import CacheConfig, EngineConfig
from pcd.core.executor import Executor
from pcd.core.scheduler import Scheduler
from pcd.errors import ModelError, PcdError, PluginError, first_line, quote
from pcd.models import defaults
from pcd.models.files import locate
from pcd.plugins import find_plugin

Backend = Callable[[EngineConfig, CacheConfig], Executor]


def choose(settings: EngineConfig) -> tuple[str, str]:
    """The names of the backend and of the model, with this platform's defaults."""
    apple = sys.platform == "darwin" and platform.machine() == "arm64"
    backend = settings.backend or ("mlx" if apple else "torch")
    return backend, defaults.DEFAULT_MODEL if settings.model is None else settings.model


def prefers_int8(settings: EngineConfig) -> bool:
    """The default model runs in 8 bits where it can, unless a precision is asked for."""
    return choose(settings)[1] == defaults.DEFAULT_MODEL and not (
        settings.dtype or settings.quantize
    )


def fetch(settings: EngineConfig) -> Path:
    """The model's folder, for a built-in backend."""
    if (name := choose(settings)[1]) == defaults.DEFAULT_MODEL:
        defaults.check_room(settings.revision)
    return locate(name, settings.revision)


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
    folder, module = fetch(settings), import_runner(kind)
    if prefers_int8(settings) and module.gains_from_int8(settings):
        settings = attrs.evolve(settings, quantize="int8")
    elif settings.quantize == "none":
        settings = attrs.evolve(settings, quantize=None)
    return Scheduler(module.load(name, folder, settings), settings, cache)


BUILT_IN: dict[str, Backend] = {"mlx": _in_process, "torch": _in_process}
