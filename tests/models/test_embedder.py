import shutil
from pathlib import Path

import numpy as np
import pytest

from pcd.errors import PcdError
from pcd.models.embedder import FILES, Embedder


@pytest.fixture(scope="module")
def embedder() -> Embedder:
    return Embedder()


def test_texts_that_mean_the_same_lie_closest(embedder: Embedder) -> None:
    vectors = embedder.embed(["my parcel is late", "the package has not arrived", "a red apple"])
    assert vectors.dtype == np.float32
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3


def test_a_vector_does_not_depend_on_the_other_texts(embedder: Embedder) -> None:
    together = embedder.embed(["", "where is my card?", "a much longer text " * 100])
    assert together[1] == pytest.approx(embedder.embed(["where is my card?"])[0], abs=1e-5)


def test_the_end_of_a_long_text_counts(embedder: Embedder) -> None:
    start = "The meeting went on for a while. " * 80
    topic, plain, ending = embedder.embed(
        ["volcanoes", start, start + "The volcano erupted and lava flowed. " * 40]
    )
    assert ending @ topic > plain @ topic + 0.1


def test_no_texts_give_no_rows(embedder: Embedder) -> None:
    assert embedder.embed([]).shape == (0, 384)


def test_a_copy_in_a_folder_is_the_same_embedder(embedder: Embedder, tmp_path: Path) -> None:
    shutil.copytree(embedder.folder, tmp_path / "copy")
    copy = Embedder(tmp_path / "copy")
    assert copy.fingerprint == embedder.fingerprint
    assert copy.embed(["hello"]) == pytest.approx(embedder.embed(["hello"]))


def test_a_missing_file_is_named_at_first_use(tmp_path: Path) -> None:
    embedder = Embedder(tmp_path)
    with pytest.raises(PcdError, match=r"has no file onnx/model\.onnx"):
        embedder.embed(["hello"])


def test_a_damaged_file_is_refused(tmp_path: Path) -> None:
    (tmp_path / "onnx").mkdir()
    for name in FILES:
        (tmp_path / name).write_text("not a model")
    with pytest.raises(PcdError, match="cannot load the embedder"):
        Embedder(tmp_path).embed(["hello"])


def test_a_path_that_does_not_exist_is_refused(tmp_path: Path) -> None:
    with pytest.raises(PcdError, match="not a folder"):
        Embedder(tmp_path / "absent").embed(["hello"])
