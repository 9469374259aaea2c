"""Loads a stock model so that no weight is held twice.

transformers maps the weight files into memory, and a page that it has read stays there for as
long as any weight of that file is in use. Here, a weight that is to be converted or packed is
read through a mapping of its own, which ends with it.
"""

from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

from pcd.backends import support
from pcd.errors import ModelError
from pcd.models.files import shards

_FORMATS = {torch.float32: "F32", torch.bfloat16: "BF16", torch.float16: "F16"}


class Checkpoint:
    def __init__(
        self, name: str, folder: Path, config: Any, dtype: torch.dtype, swapping: bool
    ) -> None:
        """When `swapping`, the caller replaces the layers' projections, by way of `weight`."""
        self._name, self._folder, self._config, self._dtype = name, folder, config, dtype
        self._files: dict[str, Path] = {}
        formats = set()
        # Other models' weights may be renamed or rearranged as they load.
        if config.model_type in support.TESTED_FAMILIES and not hasattr(
            config, "quantization_config"
        ):
            for file in filter(Path.exists, shards(folder)):
                with safe_open(file, "pt") as tensors:
                    self._files |= dict.fromkeys(keys := tensors.keys(), file)
                    formats |= {tensors.get_slice(key).get_dtype() for key in keys}
        self._converted = bool(formats - {_FORMATS[dtype]})
        self._swapped = {key for key in self._files if swapping and key.endswith("_proj.weight")}

    def model(self) -> Any:
        if type(self._config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
            raise ModelError(f"{self._name} is no causal language model")
        model, report = MODEL_FOR_CAUSAL_LM_MAPPING[type(self._config)].from_pretrained(
            None if self._converted else self._folder,
            state_dict={key: self._initial(key) for key in self._files}
            if self._converted
            else None,
            config=self._config,
            dtype=self._dtype,
            attn_implementation="eager",
            output_loading_info=True,
        )
        if missing := report["missing_keys"]:
            raise ModelError(f"{self._name} is no causal language model: it lacks {min(missing)}")
        return model.eval().requires_grad_(False)

    def weight(self, path: str, module: Any) -> torch.Tensor:
        """The weight of the module at `path`, for a caller that then drops both."""
        key = f"{path}.weight"
        return self._read(key) if key in self._swapped else module.weight.data

    def _initial(self, key: str) -> torch.Tensor:
        """A weight that is to be swapped needs only its shape, and so takes no memory yet."""
        if key not in self._swapped:
            return self._read(key)
        with safe_open(self._files[key], "pt") as tensors:
            return torch.zeros((), dtype=self._dtype).expand(tensors.get_slice(key).get_shape())

    def _read(self, key: str) -> torch.Tensor:
        with safe_open(self._files[key], "pt") as tensors:
            tensor = tensors.get_tensor(key)
        return tensor.to(self._dtype, copy=self._converted)
