"""The model that users get when they name none, and whether this machine can hold it."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

from pcd.errors import ModelError
from pcd.models.files import is_downloaded

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
FORMER_DEFAULTS = {
    "mlx": "mlx-community/Qwen2.5-1.5B-Instruct-4bit",
    "torch": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
}
"""By backend. Batch journals of release 0.1 were begun with these, unless they name another."""

_DOWNLOAD_BYTES = 6.2e9
_WEIGHTS, _OTHER_BYTES = 3.1e9, 1.9e9
_SMALLER = (
    'for a smaller and less accurate model, set model = "HuggingFaceTB/SmolLM2-360M-Instruct" in '
    "[engine], which takes 0.7 GB of disk and 2 GB of memory"
)
# A container's limit, under each version of cgroups.
_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def check_room(revision: str | None, bytes_a_weight: float) -> None:
    """Refuses the default model before a long download, or the system's killer, would end it."""
    if (memory := usable_memory()) < (needed := _WEIGHTS * bytes_a_weight + _OTHER_BYTES):
        raise _too_little("memory", needed, memory)
    if not is_downloaded(DEFAULT_MODEL, revision) and (disk := usable_disk()) < _DOWNLOAD_BYTES:
        raise _too_little("disk", _DOWNLOAD_BYTES, disk)


def usable_memory() -> int:
    import psutil

    memory = psutil.virtual_memory()
    # Other systems make room by compressing, or by growing their swap.
    sizes = [
        memory.available + psutil.swap_memory().free if sys.platform == "linux" else memory.total
    ]
    for file in _LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(file.read_text()))
    return int(min(sizes))


def usable_disk() -> int:
    """What is free in the hub's cache, and what an interrupted download has left there."""
    from huggingface_hub.constants import HF_HUB_CACHE

    cache = Path(HF_HUB_CACHE).absolute()
    begun = (cache / f"models--{DEFAULT_MODEL.replace('/', '--')}" / "blobs").glob("*")
    nearest = next(folder for folder in (cache, *cache.parents) if folder.exists())
    return shutil.disk_usage(nearest).free + sum(file.stat().st_size for file in begun)


def _too_little(what: str, needed: float, usable: int) -> ModelError:
    return ModelError(
        f"{DEFAULT_MODEL} needs {needed / 1e9:.1f} GB of {what}, and this machine has "
        f"{usable / 1e9:.1f} GB for it; {_SMALLER}"
    )
