"""Knows a model by its files' content, wherever they are stored."""

import hashlib
from pathlib import Path

_WHOLE = ("config.json", "tokenizer.json")
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
# Hashing gigabytes would slow every start. Training, or merging an adapter, changes whole
# matrices, and so some of these evenly spaced samples.
_SAMPLES = 512
_SAMPLE_BYTES = 256


def fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    for name in _WHOLE:
        if (folder / name).is_file():
            digest.update((folder / name).read_bytes())
    for path in weight_files(folder):
        size = path.stat().st_size
        digest.update(size.to_bytes(8))
        with path.open("rb", buffering=0) as file:
            for sample in range(_SAMPLES):
                file.seek(size * sample // _SAMPLES)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def weight_files(folder: Path) -> list[Path]:
    """The files that a backend loads: a folder may hold the same weights in an older format too."""
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in _WEIGHTS)), [])
