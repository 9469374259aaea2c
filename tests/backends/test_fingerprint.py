import shutil

from safetensors.numpy import load_file, save_file

from pcd.backends.fingerprint import fingerprint


def test_a_moved_model_is_the_same_and_one_with_a_retrained_matrix_is_not(tiny_model, tmp_path):
    moved = shutil.copytree(tiny_model, tmp_path / "moved")
    assert fingerprint(moved) == fingerprint(tiny_model)
    weights = load_file(moved / "model.safetensors")
    weights["model.layers.2.mlp.up_proj.weight"] *= 1.01
    save_file(weights, moved / "model.safetensors", {"format": "pt"})
    assert fingerprint(moved) != fingerprint(tiny_model)
