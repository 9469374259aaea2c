"""Runs a forest through a stock transformers model, by swapping modules and adding hooks."""

import platform
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch
from transformers import AttentionInterface, AutoConfig

from pcd.backends import support
from pcd.backends.base import DeepEnough, ModelInfo, Outputs, Query
from pcd.backends.torch.attention import ForestAttention, KVPool
from pcd.backends.torch.checkpoint import Checkpoint
from pcd.backends.torch.head import CandidateHead
from pcd.backends.torch.linear import Int8Linear, PackedLinear
from pcd.config import EngineConfig
from pcd.errors import ModelError
from pcd.forest import Forest
from pcd.tokens import Floats, Ints, Tokens

_ATTENTION = "pcd_forest"
# Larger intermediate results would be new memory each time, which the system must clear.
_CPU_ROWS_AT_ONCE = 512


@attrs.define(eq=False)
class _Pass:
    forest: Forest
    query: Query
    attention: ForestAttention
    depth: int
    live: Ints | None
    """The rows whose output of the current layer is used, or None for all."""
    layer: int = 0
    states: dict[int, Floats] = attrs.field(factory=dict)


def load(name: str, folder: Path, settings: EngineConfig) -> "TorchBackend":
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    window = support.window_of(name, config.to_dict(), settings.window)
    device = torch.device(settings.device or ("cuda" if torch.cuda.is_available() else "cpu"))
    dtype = getattr(torch, settings.dtype) if settings.dtype else _fastest_dtype(device)
    linear = _linear_class(settings, device, dtype)
    checkpoint = Checkpoint(name, folder, config, dtype)
    model = checkpoint.model().to(device)
    tested = config.model_type in support.TESTED_FAMILIES
    expected = None if tested else support.stock_answers(partial(_stock_logits, model))
    if linear:
        _swap_linear_layers(model, checkpoint, linear)
    return TorchBackend(model, name, folder, window, settings.quantize, expected)


@torch.inference_mode()
def _stock_logits(model: Any, tokens: Tokens) -> Floats:
    output = model(torch.tensor([tokens], device=model.device), use_cache=False)
    logits: Floats = output.logits[0, -1].float().cpu().numpy()
    return logits


def _fastest_dtype(device: torch.device) -> torch.dtype:
    """Emulated bfloat16 is many times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return torch.float32
    # oneDNN's own test also passes on the x86 processors where it emulates.
    native = torch.cpu._is_avx512_bf16_supported() if _is_x86() else True
    return (
        torch.bfloat16 if native and torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32
    )


def _is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def _linear_class(settings: EngineConfig, device: torch.device, dtype: torch.dtype) -> type | None:
    """What stands in for the model's linear layers, if anything does."""
    onednn = device.type == "cpu" and torch.backends.mkldnn.is_available()
    if settings.quantize is None:
        packable = onednn and dtype in (torch.float32, _fastest_dtype(device))
        return PackedLinear if settings.prepack and packable else None
    if settings.quantize != "int8":
        raise ModelError(f'engine.quantize: torch offers "int8", not "{settings.quantize}"')
    if not (onednn and _is_x86()) or dtype == torch.float16:
        raise ModelError("engine.quantize: with torch it needs an x86 CPU, and bfloat16 or float32")
    return Int8Linear


def _swap_linear_layers(model: Any, checkpoint: Checkpoint, linear: type) -> None:
    for path in [path for path, module in model.named_modules() if type(module) is torch.nn.Linear]:
        if (stock := model.get_submodule(path)) is not model.get_output_embeddings():
            bias = None if stock.bias is None else stock.bias.data
            model.set_submodule(path, linear(checkpoint.weight(path, stock), bias))


class TorchBackend:
    def __init__(
        self,
        model: Any,
        name: str,
        folder: Path,
        window: int,
        quantize: str | None,
        expected: Floats | None,
    ) -> None:
        """`expected` are the stock answers of a model whose family the tests do not cover."""
        self._model, self._pool, self._device = model, KVPool(), model.device
        self.dense = model.device.type != "cpu"
        config = model.config.get_text_config()
        layers = _find_layers(model, config.num_hidden_layers, name)
        self._windows, self._scores = _sliding_windows(config), _score_dtype(config, model.dtype)
        self._adapt(layers, tested=expected is None)
        self.info = ModelInfo(
            name=name,
            folder=folder,
            backend="torch",
            dtype=str(model.dtype).removeprefix("torch."),
            quantize=quantize,
            device=str(model.device),
            layers=len(layers),
            window=window,
            slot_bytes=0,
        )
        if expected is None:
            width = config.num_key_value_heads * layers[0].self_attn.head_dim
            slot_bytes = 2 * len(layers) * width * model.dtype.itemsize
        else:
            support.check_against(expected, self)
            if self._pool.layers != len(layers):
                raise support.refusal(name, "some of its layers are not plain attention")
            slot_bytes = self._pool.slot_bytes
        self.info = attrs.evolve(self.info, slot_bytes=slot_bytes)

    @torch.inference_mode()
    def forward(self, forest: Forest, query: Query) -> Outputs:
        attention = ForestAttention(forest, self._pool, self._device, self.dense, self._scores)
        depth = int(forest.layers.max())
        self._pass = _Pass(forest, query, attention, depth, query.live_rows(forest, 0))
        self._head.query = query
        inputs = torch.from_numpy(np.stack([forest.tokens, forest.positions])).to(self._device)
        logits = np.zeros((0, 0), dtype=np.float32)
        with suppress(DeepEnough):
            output = self._model(input_ids=inputs[:1], position_ids=inputs[1:], use_cache=False)
            logits = output.logits[0].float().cpu().numpy()
        return Outputs(logits, self._pass.states)

    def _adapt(self, layers: Any, tested: bool) -> None:
        model = self._model
        model.set_attn_implementation(_ATTENTION)
        self._head = CandidateHead(model.get_output_embeddings())
        model.set_output_embeddings(self._head)
        for module in layers.modules():
            module.pcd_attend = self._attend
        for index, layer in enumerate(layers):
            layer.register_forward_hook(partial(self._after_layer, index))
            if tested:
                layer.mlp.forward = partial(self._on_live_rows, layer.mlp.forward)

    def _attend(self, *tensors: torch.Tensor, scaling: float | None = None, **extra: Any) -> Any:
        if extra.get("s_aux") is not None:
            raise support.refusal(self.info.name, "its attention has sinks")
        current = self._pass
        return current.attention(
            current.layer,
            *tensors,
            scale=scaling,
            window=extra.get("sliding_window", self._windows[current.layer]),
            softcap=extra.get("softcap"),
            live=current.live,
        )

    def _after_layer(self, index: int, _: object, __: object, output: Any) -> None:
        current = self._pass
        current.layer = index + 1
        if (rows := current.query.states.get(current.layer)) is not None:
            hidden = output[0] if isinstance(output, tuple) else output
            current.states[current.layer] = hidden[0, torch.from_numpy(rows)].float().cpu().numpy()
        if current.layer == current.depth and not len(current.query.rows):
            raise DeepEnough
        current.live = current.query.live_rows(current.forest, current.layer)

    def _on_live_rows(self, mlp: Callable[..., torch.Tensor], hidden: torch.Tensor) -> torch.Tensor:
        live, count = self._pass.live, hidden.shape[1]
        at_once = count if self.dense else _CPU_ROWS_AT_ONCE
        if live is None and count <= at_once:
            return mlp(hidden)
        output = torch.zeros_like(hidden)
        rows = torch.arange(count) if live is None else torch.from_numpy(live)
        if len(rows):
            for part in rows.to(self._device).tensor_split(-(-len(rows) // at_once)):
                output.index_copy_(1, part, mlp(hidden.index_select(1, part)))
        return output


def _find_layers(model: Any, count: int, name: str) -> Any:
    for module in model.get_decoder().modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == count:
            return module
    raise support.refusal(name, "it is not a stack of layers")


def _score_dtype(config: Any, dtype: torch.dtype) -> torch.dtype:
    """Biased keys, as in Qwen2, can add thousands to every score, and 16 bits then lose the rest.

    So the faster type is only for the family on which its drift has been measured.
    """
    plain = config.model_type == "llama" and not config.attention_bias
    return dtype if plain and dtype == torch.bfloat16 else torch.float32


def _sliding_windows(config: Any) -> list[int | None]:
    """For the models that leave the window to their mask, and do not tell their attention."""
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * config.num_hidden_layers
    window = getattr(config, "sliding_window", None)
    return [window if kind == "sliding_attention" else None for kind in kinds]


def _forest_attention(
    module: Any, query: Any, key: Any, value: Any, mask: None, **options: Any
) -> tuple[torch.Tensor, None]:
    return module.pcd_attend(query, key, value, **options), None


AttentionInterface.register(_ATTENTION, _forest_attention)
