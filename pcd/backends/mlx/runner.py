"""Runs a batch through a stock mlx-lm model, with one evaluation a pass."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx_lm.models.cache import KVCache, RotatingKVCache, make_prompt_cache
from mlx_lm.utils import load_model

from pcd.backends import support
from pcd.backends.mlx.modules import BatchView, SlotCache, candidate_logits, intercept, rotate_at
from pcd.backends.mlx.threads import clear_when_thread_ends
from pcd.config import EngineConfig
from pcd.core.batch import ForwardBatch, ScheduledChunk, pack
from pcd.core.runner import DeepEnough, LogitSelection, ModelInfo, ModelOutput
from pcd.errors import ModelError
from pcd.tokens import Floats, Tokens, ints

_GROUP_SIZE = 64


def load(name: str, folder: Path, settings: EngineConfig) -> "MlxRunner":
    if settings.device:
        raise ModelError("engine.device is for the torch backend; MLX chooses its own")
    clear_when_thread_ends()
    config = json.loads((folder / "config.json").read_bytes())
    window = support.window_of(name, config, settings.window)
    model, _ = load_model(folder, lazy=True, model_config=_rope_settings(config))
    if dtype := settings.dtype or _usual_dtype():
        model.set_dtype(getattr(mx, dtype))
    if settings.quantize:
        if "quantization" in config:
            raise ModelError(f"engine.quantize: {name} is quantized already")
        bits = int(settings.quantize.removeprefix("int"))
        nn.quantize(model, _GROUP_SIZE, bits, class_predicate=_is_quantizable)
    for layer in model.layers:  # One at a time, so that the weights as stored are never all held.
        mx.eval(layer.state)
    mx.eval(model.state)
    return MlxRunner(model, name, folder, window, config["model_type"], settings.quantize)


def gains_from_int8(settings: EngineConfig) -> bool:
    return True


def bytes_a_weight(settings: EngineConfig) -> float:
    if settings.quantize:
        return int(settings.quantize.removeprefix("int")) / 8
    return 4 if (settings.dtype or _usual_dtype()) == "float32" else 2


def _usual_dtype() -> str | None:
    """Without a GPU, MLX has a tuned matrix multiply for float32 only."""
    return None if mx.default_device() == mx.gpu else "float32"


def _rope_settings(config: dict[str, Any]) -> dict[str, Any]:
    """transformers 5 saves them in a form that most of mlx-lm's models silently pass over."""
    saved = config.get("rope_parameters") or {}
    full, local = saved.get("full_attention", saved), saved.get("sliding_attention", {})
    settings = {
        "rope_theta": full.get("rope_theta"),
        "rope_local_base_freq": local.get("rope_theta"),
        "rope_scaling": None if full.get("rope_type", "default") == "default" else full,
    }
    return {key: value for key, value in settings.items() if value and not config.get(key)}


def _is_quantizable(_: str, module: Any) -> bool:
    return hasattr(module, "to_quantized") and module.weight.shape[-1] % _GROUP_SIZE == 0


class MlxRunner:
    def __init__(
        self, model: Any, name: str, folder: Path, window: int, family: str, quantize: str | None
    ) -> None:
        self._model = model
        stock_caches = make_prompt_cache(model)
        if any(type(cache) not in (KVCache, RotatingKVCache) for cache in stock_caches):
            raise support.refusal(name, "some of its layers are not plain attention")
        tested = family in support.TESTED_FAMILIES
        expected = None if tested else support.stock_answers(self._stock_logits)
        self._caches = [SlotCache() for _ in stock_caches]
        self._adapt(tested)
        # One token shows the shapes and the type of the keys and values.
        chunk = ScheduledChunk(ints([0]), (0,), len(model.layers), None, ints(()))
        self.forward(pack([chunk], 1), LogitSelection(ints(()), ints(()), False, {}))
        stores = [store for cache in self._caches for store in cache.stores]
        self.info = ModelInfo(
            name=name,
            folder=folder,
            backend="mlx",
            dtype=str(stores[0].dtype).rpartition(".")[2],
            quantize=quantize,
            device=mx.default_device().type.name,
            layers=len(model.layers),
            window=window,
            slot_bytes=sum(store.nbytes for store in stores),
        )
        if expected is not None:
            support.check_against(expected, self)

    def forward(self, batch: ForwardBatch, selection: LogitSelection) -> ModelOutput:
        outputs = self._run(BatchView(batch, may_slice=True), selection)
        if self._view.has_strangers and not outputs.is_finite:
            # A mask cannot hide the overflow that another request has left in the slice.
            return self._run(BatchView(batch, may_slice=False), selection)
        return outputs

    def _run(self, view: BatchView, selection: LogitSelection) -> ModelOutput:
        self._view, self._query = view, selection
        self._states: dict[int, mx.array] = {}
        for cache in self._caches:
            cache.view = self._view
        logits = mx.zeros((0, 0))
        with suppress(DeepEnough):
            logits = self._model(mx.array(view.batch.tokens)[None], cache=self._caches)[0]
        mx.eval(logits, self._states, [cache.stores for cache in self._caches])
        return ModelOutput(np.array(logits), {k: np.array(v) for k, v in self._states.items()})

    def _stock_logits(self, tokens: Tokens) -> Floats:
        return np.array(self._model(mx.array([tokens]))[0, -1].astype(mx.float32))

    def _adapt(self, tested: bool) -> None:
        modules = self._model.named_modules()
        for rope in {id(m): m for path, m in modules if path.endswith(".rope")}.values():
            intercept(rope, "__call__", self._rotate)
        for index, layer in enumerate(self._model.layers):
            intercept(layer, "__call__", partial(self._run_layer, index + 1))
            if tested:
                intercept(layer.mlp, "__call__", partial(self._on_live_rows, index))
        for path, module in modules:
            if isinstance(module, nn.Embedding | nn.QuantizedEmbedding):
                intercept(module, "as_linear", partial(self._head, module))
            elif path.rpartition(".")[2] == "lm_head":
                intercept(module, "__call__", partial(self._head, module))

    def _rotate(self, stock: Callable[..., mx.array], x: mx.array, offset: int = 0) -> mx.array:
        return rotate_at(self._view.positions, stock, x)

    def _head(self, head: Any, stock: Callable[..., mx.array], hidden: mx.array) -> mx.array:
        return candidate_logits(head, stock, hidden, self._query)

    def _run_layer(self, depth: int, stock: Callable[..., Any], *args: Any, **options: Any) -> Any:
        output = stock(*args, **options)
        if (rows := self._query.states.get(depth)) is not None:
            hidden = output[0] if isinstance(output, tuple) else output
            self._states[depth] = hidden[0, mx.array(rows)].astype(mx.float32)
        if depth == self._view.batch.layers.max() and not len(self._query.rows):
            raise DeepEnough
        return output

    def _on_live_rows(self, layer: int, mlp: Callable[..., mx.array], hidden: mx.array) -> mx.array:
        live = self._query.live_rows(self._view.batch, layer)
        if live is None:
            return mlp(hidden)
        output = mx.zeros_like(hidden)
        if len(live):
            rows = mx.array(live)
            output[:, rows] = mlp(hidden[:, rows])
        return output
