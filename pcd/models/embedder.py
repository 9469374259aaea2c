"""Sentence embeddings from a small ONNX model, the same beside either backend."""

import hashlib
import os
import re
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from pcd.errors import ModelError, first_line
from pcd.models.files import download
from pcd.prompt.context import well_formed

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
DEFAULT_FINGERPRINT = "b50d52d62ab886a14bbc2e82419ae0c75f334fde990b0c4278e76b49564a7a5b"
# Not the quantized file: it scales activations by batch, so a text's neighbours would change it.
FILES = ("onnx/model.onnx", "tokenizer.json")
WINDOW_TOKENS = 256
BATCH_TOKENS = 2048

_WORD = re.compile(r"[^\W\d_]{2,}")
_SAMPLE_CHARACTERS = 1000

Vectors = NDArray[np.float32]


@attrs.frozen
class _Model:
    session: Any
    tokenizer: Any


class Embedder:
    """Turns texts into unit-length vectors. Nothing is fetched or loaded before first use.

    `source` is a folder or a name on the Hugging Face hub. It holds a mean-pooled sentence encoder
    as `onnx/model.onnx`, and its `tokenizer.json`.
    """

    def __init__(self, source: str | Path = DEFAULT_EMBEDDER) -> None:
        self.source = str(source)
        self._model: _Model | None = None
        self._loading = threading.Lock()
        self.calls = 0

    @cached_property
    def folder(self) -> Path:
        """The local folder that holds `FILES`."""
        folder = Path(self.source)
        if not folder.is_dir():
            folder = self._download()
        for name in FILES:
            if not (folder / name).is_file():
                raise ModelError(f'the embedder "{self.source}" has no file {name}')
        return folder

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the embedder by its content, wherever it is stored."""
        digest = hashlib.sha256()
        for name in FILES:
            with (self.folder / name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One row a text. A long text is read whole, window by window, and averaged."""
        model = self._load()
        self.calls += 1
        windows = [
            (row, window.ids)
            for row, encoding in enumerate(
                model.tokenizer.encode_batch(list(map(well_formed, texts)))
            )
            for window in (encoding, *encoding.overflowing)
        ]
        sums = np.zeros((len(texts), model.session.get_outputs()[0].shape[-1]), np.float32)
        # Longest first, so that a batch's first window sets its width and little is padded.
        windows.sort(key=lambda window: -len(window[1]))
        start = 0
        while start < len(windows):
            batch = windows[start : start + BATCH_TOKENS // len(windows[start][1])]
            rows, sequences = zip(*batch, strict=True)
            np.add.at(sums, list(rows), _sum_states(model.session, sequences))
            start += len(batch)
        unit: Vectors = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return unit

    def familiarity(self, text: str) -> float:
        """The share of the first words' letters that are in words the model knows whole.

        It is low for a language that the model was not made for.
        """
        tokenizer = self._load().tokenizer
        found = _WORD.findall(well_formed(text[:_SAMPLE_CHARACTERS]))
        pieces = tokenizer.encode_batch(found, add_special_tokens=False)
        known = (
            word
            for word, piece in zip(found, pieces, strict=True)
            if len(piece) == 1 and piece.tokens[0].lower().endswith(word.lower())
        )
        return sum(map(len, known)) / sum(map(len, found)) if found else 1.0

    def _download(self) -> Path:
        try:
            return download(self.source, FILES, lambda folder: [folder / name for name in FILES])
        except (OSError, ValueError) as error:
            raise ModelError(
                f'cannot get the embedder "{self.source}", which is not a folder: '
                f'{first_line(error)}; to do without one, set embedder = "off" in [engine]'
            ) from error

    def _load(self) -> _Model:
        with self._loading:
            if self._model is None:
                self._model = _read_model(self.folder)
            return self._model


def _read_model(folder: Path) -> _Model:
    # Otherwise ONNX Runtime reports to its makers, and writes a device id in the home folder.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tokenizers import Tokenizer

    weights, vocabulary = (str(folder / name) for name in FILES)
    options = onnxruntime.SessionOptions()
    # Idle threads that spin would take the cores from the language model, which runs next.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        tokenizer = Tokenizer.from_file(vocabulary)
    except Exception as error:  # Neither library has a narrower base class for a damaged file.
        raise ModelError(f"cannot load the embedder in {folder}: {first_line(error)}") from error
    tokenizer.no_padding()
    tokenizer.enable_truncation(WINDOW_TOKENS)
    tokenizer.encode_special_tokens = True  # "[SEP]" in a user's text stays text.
    return _Model(session, tokenizer)


def _sum_states(session: Any, sequences: Sequence[Sequence[int]]) -> Vectors:
    """The sum of each sequence's token states. The first sequence is the longest."""
    ids = np.zeros((len(sequences), len(sequences[0])), np.int64)
    mask = np.zeros_like(ids)
    for row, sequence in enumerate(sequences):
        ids[row, : len(sequence)] = sequence
        mask[row, : len(sequence)] = 1
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    states = session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()})[0]
    sums: Vectors = np.einsum("btd,bt->bd", states, mask.astype(np.float32))
    return sums
