"""Finds a model's files: in a local folder, in the hub's cache, or on the hub."""

import json
from contextlib import suppress
from pathlib import Path

from pcd.errors import ModelError, first_line, quote

SMALL_FILES = ["*.json", "*.jinja", "*.model", "*.tiktoken", "*.txt"]


def locate(name: str, revision: str | None = None) -> Path:
    if name and (folder := Path(name).expanduser()).is_dir():
        if not (folder / "config.json").is_file():
            raise ModelError(f"the folder {folder} holds no model: it has no config.json")
        return folder
    if name.startswith((".", "/", "~")):
        raise ModelError(f"there is no model folder {name}")

    from huggingface_hub import snapshot_download

    def fetch(weights: str, offline: bool = False) -> Path:
        patterns = [*SMALL_FILES, weights]
        return Path(
            snapshot_download(
                name, revision=revision, allow_patterns=patterns, local_files_only=offline
            )
        )

    with suppress(Exception):  # A model that is already here needs no network.
        if _has_weights(folder := fetch("model*.safetensors", offline=True)):
            return folder
    try:
        folder = fetch("model*.safetensors")
        return folder if _has_weights(folder) else fetch("pytorch_model*.bin")
    except Exception as error:
        raise ModelError(
            f"the model {quote(name)} is no local folder, and cannot be had from the hub: "
            f"{first_line(error)}"
        ) from error


def weight_files(folder: Path) -> list[Path]:
    """The safetensors files that the model in `folder` should have."""
    index = folder / "model.safetensors.index.json"
    shards = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else ()
    return [folder / file for file in sorted({*shards}) or ["model.safetensors"]]


def _has_weights(folder: Path) -> bool:
    return all(map(Path.exists, weight_files(folder)))
