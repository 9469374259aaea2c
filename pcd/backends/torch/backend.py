"""Runs a forest through a stock transformers model, by swapping modules and adding hooks."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch
from transformers import AttentionInterface, AutoConfig, AutoModelForCausalLM

from pcd.backends import support
from pcd.backends.base import DeepEnough, ModelInfo, Outputs, Query
from pcd.backends.torch.attention import ForestAttention, KVPool
from pcd.backends.torch.linear import CandidateHead, prepack
from pcd.config import EngineConfig
from pcd.errors import ModelError
from pcd.forest import Forest, Planting, pack
from pcd.tokens import Floats, Tokens, ints

_ATTENTION = "pcd_forest"


@attrs.define(eq=False)
class _Pass:
    forest: Forest
    query: Query
    attention: ForestAttention
    depth: int
    layer: int = 0
    live: torch.Tensor | None = None
    states: dict[int, Floats] = attrs.field(factory=dict)


def load(name: str, folder: Path, settings: EngineConfig) -> "TorchBackend":
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    window = support.window_of(name, config.to_dict(), settings.window)
    device = torch.device(settings.device or ("cuda" if torch.cuda.is_available() else "cpu"))
    dtype = getattr(torch, settings.dtype) if settings.dtype else _fastest_dtype(device)
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, attn_implementation="eager", output_loading_info=True
    )
    if report["missing_keys"]:
        raise ModelError(
            f"{name} is no causal language model: it lacks {min(report['missing_keys'])}"
        )
    return TorchBackend(model.to(device).eval().requires_grad_(False), name, folder, window)


def _fastest_dtype(device: torch.device) -> torch.dtype:
    """Emulated bfloat16 is many times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


class TorchBackend:
    def __init__(self, model: Any, name: str, folder: Path, window: int) -> None:
        self._model, self._pool = model, KVPool()
        self.dense = model.device.type != "cpu"
        config = model.config.get_text_config()
        tested = config.model_type in support.TESTED_FAMILIES
        expected = None if tested else support.stock_answers(self._stock_logits)
        layers = _find_layers(model, config.num_hidden_layers, name)
        self._windows = _sliding_windows(config)
        self._adapt(layers, tested)
        self.info = ModelInfo(
            name=name,
            folder=folder,
            backend="torch",
            dtype=str(model.dtype).removeprefix("torch."),
            device=str(model.device),
            layers=len(layers),
            window=window,
            slot_bytes=0,
        )
        if expected is None:  # One token shows the shapes of the keys and values.
            planting = Planting(ints([0]), (0,), len(layers), None, ints(()))
            self.forward(pack([planting], 1), Query(ints(()), ints(()), False, {}))
        else:
            support.check_against(expected, self)
        if self._pool.layers != len(layers):
            raise support.refusal(name, "some of its layers are not plain attention")
        self.info = attrs.evolve(self.info, slot_bytes=self._pool.slot_bytes)

    @torch.inference_mode()
    def forward(self, forest: Forest, query: Query) -> Outputs:
        device = self._model.device
        attention = ForestAttention(forest, self._pool, device, self.dense)
        self._pass = _Pass(forest, query, attention, int(forest.layers.max()))
        self._head.query = query
        inputs = torch.from_numpy(np.stack([forest.tokens, forest.positions])).to(device)
        logits = np.zeros((0, 0), dtype=np.float32)
        with suppress(DeepEnough):
            output = self._model(input_ids=inputs[:1], position_ids=inputs[1:], use_cache=False)
            logits = output.logits[0].float().cpu().numpy()
        return Outputs(logits, self._pass.states)

    @torch.inference_mode()
    def _stock_logits(self, tokens: Tokens) -> Floats:
        output = self._model(torch.tensor([tokens], device=self._model.device), use_cache=False)
        logits: Floats = output.logits[0, -1].float().cpu().numpy()
        return logits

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
                layer.mlp.register_forward_pre_hook(self._keep_live_rows)
                layer.mlp.register_forward_hook(self._restore_rows)
        packable = model.dtype == torch.float32 or model.dtype == _fastest_dtype(model.device)
        if model.device.type == "cpu" and torch.backends.mkldnn.is_available() and packable:
            prepack(layers)

    def _attend(self, *tensors: torch.Tensor, scaling: float | None = None, **extra: Any) -> Any:
        if extra.get("s_aux") is not None:
            raise support.refusal(self.info.name, "its attention has sinks")
        layer = self._pass.layer
        window = extra.get("sliding_window", self._windows[layer])
        query, key, value = tensors
        return self._pass.attention(layer, query, key, value, scaling, window, extra.get("softcap"))

    def _after_layer(self, index: int, _: object, __: object, output: Any) -> None:
        current = self._pass
        current.layer = index + 1
        if (rows := current.query.states.get(current.layer)) is not None:
            hidden = output[0] if isinstance(output, tuple) else output
            current.states[current.layer] = hidden[0, torch.from_numpy(rows)].float().cpu().numpy()
        if current.layer == current.depth and not len(current.query.rows):
            raise DeepEnough

    def _keep_live_rows(self, _: object, inputs: tuple[torch.Tensor]) -> tuple[torch.Tensor]:
        rows = self._pass.query.live_rows(self._pass.forest, self._pass.layer)
        if rows is None:
            self._pass.live = None
            return inputs
        self._pass.live = torch.from_numpy(rows if len(rows) else ints([0])).to(inputs[0].device)
        return (inputs[0][:, self._pass.live],)

    def _restore_rows(self, _: object, __: object, output: torch.Tensor) -> torch.Tensor:
        if self._pass.live is None:
            return output
        whole = output.new_zeros(1, len(self._pass.forest.tokens), output.shape[-1])
        return whole.index_copy_(1, self._pass.live, output)


def _find_layers(model: Any, count: int, name: str) -> Any:
    for module in model.get_decoder().modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == count:
            return module
    raise support.refusal(name, "it is not a stack of layers")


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
