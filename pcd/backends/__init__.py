"""The only package that imports a tensor library."""

import platform
import sys
from importlib import import_module
from types import ModuleType

from pcd.backends.base import Backend
from pcd.backends.hub import locate
from pcd.config import EngineConfig
from pcd.errors import ModelError, PcdError, first_line

DEFAULT_MODELS = {
    "mlx": "mlx-community/Qwen2.5-1.5B-Instruct-4bit",
    "torch": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
}


def choose(settings: EngineConfig) -> tuple[str, str]:
    """The names of the backend and of the model, with this platform's defaults."""
    apple = sys.platform == "darwin" and platform.machine() == "arm64"
    backend = settings.backend or ("mlx" if apple else "torch")
    return backend, DEFAULT_MODELS[backend] if settings.model is None else settings.model


def import_backend(kind: str) -> ModuleType:
    try:
        return import_module(f"pcd.backends.{kind}.backend")
    except ImportError as error:
        raise ModelError(
            f'the {kind} backend is not installed ({first_line(error)}); install the "{kind}" extra'
        ) from error


def load_backend(settings: EngineConfig) -> Backend:
    kind, name = choose(settings)
    folder = locate(name, settings.revision)
    module = import_backend(kind)
    try:
        backend: Backend = module.load(name, folder, settings)
    except PcdError:
        raise
    except Exception as error:
        raise ModelError(f"cannot load {name} with {kind}: {first_line(error)}") from error
    return backend
