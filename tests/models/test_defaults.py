"""The default model: its precision, and a machine that is too small for it."""

import platform

import pytest

from pcd import Engine
from pcd.errors import ModelError
from pcd.models import defaults
from tests.engines import load


@pytest.fixture
def tiny_default(tiny_model, monkeypatch):
    monkeypatch.setattr(defaults, "DEFAULT_MODEL", str(tiny_model))
    monkeypatch.setattr(defaults, "check_room", lambda *_: None)


def test_it_runs_in_8_bits_unless_a_precision_is_asked_for(tiny_default, backend):
    def quantization(dtype=None, **options):
        return load(None, backend, dtype, **options).model.quantize

    has_int8 = backend == "mlx" or platform.machine().lower() in ("x86_64", "amd64")
    assert quantization() == ("int8" if has_int8 else None)
    assert quantization(quantize="none") is quantization("float32") is None


@pytest.mark.parametrize("short_of", ["memory", "disk"])
def test_a_small_machine_is_told_of_a_smaller_model_before_any_download(monkeypatch, short_of):
    monkeypatch.setattr(defaults, "is_downloaded", lambda *_: False)
    monkeypatch.setattr("pcd.backends.locate", None)
    for what in ("memory", "disk"):
        monkeypatch.setattr(
            defaults, f"usable_{what}", lambda w=what: 3e9 if w == short_of else 1e12
        )
    with pytest.raises(ModelError, match=rf"GB of {short_of}, .* has 3\.0 GB .*SmolLM2-360M"):
        Engine.load()


def test_the_memory_that_is_asked_for_follows_the_precision(monkeypatch):
    monkeypatch.setattr(defaults, "usable_memory", lambda: 8e9)
    with pytest.raises(ModelError, match=r"needs 14\.3 GB of memory"):
        Engine.load(backend="torch", dtype="float32", device="cpu")


def test_a_containers_limit_counts_and_no_limit_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(defaults, "_LIMITS", [limit := tmp_path / "memory.max"])
    limit.write_text("1000000\n")
    assert defaults.usable_memory() == 1_000_000
    limit.write_text("max\n")
    assert defaults.usable_memory() > 1_000_000
