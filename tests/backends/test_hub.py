import json
import sys

import huggingface_hub
import pytest

from pcd import backends
from pcd.backends.hub import locate
from pcd.config import EngineConfig
from pcd.errors import ModelError


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub with one model in two shards, and a cache in `tmp_path`. Lists the downloads."""
    downloads = []

    def snapshot_download(name, local_files_only, **_):
        if not local_files_only:
            if name != "some/model":
                raise OSError("404: no such repository\nand more lines")
            downloads.append(name)
            (tmp_path / "2.safetensors").touch()
        return str(tmp_path)

    index = {"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    (tmp_path / "1.safetensors").touch()
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    return downloads


def test_an_interrupted_download_is_finished_and_then_needs_no_network(hub, tmp_path):
    assert locate("some/model") == locate("some/model") == tmp_path
    assert hub == ["some/model"]


def test_a_model_that_the_hub_lacks_is_named_and_none_stands_in(hub):
    with pytest.raises(ModelError, match=r'"other/model" .* 404: no such repository$'):
        locate("other/model")


@pytest.mark.parametrize(
    ("system", "machine", "backend", "model"),
    [("darwin", "arm64", "mlx", "Qwen2.5-1.5B"), ("linux", "aarch64", "torch", "SmolLM2-1.7B")],
)
def test_each_platform_has_its_default(monkeypatch, system, machine, backend, model):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    kind, name = backends.choose(EngineConfig())
    assert kind == backend
    assert model in name


def test_a_backend_that_is_not_installed_names_its_extra(tiny_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "pcd.backends.mlx.backend", None)
    with pytest.raises(ModelError, match='install the "mlx" extra'):
        backends.load_backend(EngineConfig(str(tiny_model), backend="mlx"))
