import re

import pytest

from pcd import Config
from pcd.errors import SchemaError

FIELD = '[fields.late]\ntype = "boolean"\n'


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="config.toml"):
        file = tmp_path / name
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return Config.read(file)

    return write_and_read


def test_every_table_is_read_and_the_rest_keeps_its_default(read):
    config = read(
        '[engine]\nbackend = "mlx"\ntemperature = 2\n[cache]\nmax_bytes = 5\n'
        '[prompt]\ninstructions = "Judge."\n[output]\nformat = "top_k"\n' + FIELD
    )
    assert (config.engine.backend, config.engine.temperature) == ("mlx", 2.0)
    assert (config.cache.max_bytes, config.output.format) == (5, "top_k")
    assert config.prompt.instructions == "Judge."
    assert config.prompt.examples == Config().prompt.examples
    assert list(config.fields.fields) == ["late"]


def test_an_override_changes_one_key_and_none_changes_nothing(read):
    config = read('[engine]\nmodel = "a/b"\n[output]\ntop_k = 5\n')
    config = config.updated(model=None, dtype="float32", output={"format": "values"})
    assert (config.engine.model, config.engine.dtype) == ("a/b", "float32")
    assert (config.output.format, config.output.top_k) == ("values", 5)


def test_a_model_folder_is_looked_for_beside_the_config(read, tmp_path):
    (tmp_path / "weights").mkdir()
    assert read('[engine]\nmodel = "weights"\n').engine.model == str(tmp_path / "weights")


@pytest.mark.parametrize(
    ("name", "text"), [("a.toml", FIELD), ("a.JSON", '{"late":\n{"type": "boolean"}}')]
)
def test_a_file_saved_on_windows_is_read(read, name, text):
    assert list(read("\ufeff" + text.replace("\n", "\r\n"), name).fields.fields) == ["late"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.toml", "[engine]\ntemprature = 2", 'in [engine]; did you mean "temperature"?'),
        ("a.toml", "[outptu]", 'unknown key "outptu"; did you mean "output"?'),
        ("a.toml", 'model = "a/b"', 'unknown key "model"'),
        ("a.toml", "engine = 3", "engine: expected a table, got 3"),
        ("a.toml", '[engine]\ntemperature = "2"', 'engine.temperature: expected a number, got "2"'),
        ("a.toml", "[engine]\ntemperature = nan", "engine.temperature: expected a finite number"),
        ("a.toml", '[engine]\nprepack = "false"', "engine.prepack: expected true or false"),
        ("a.toml", "[engine]\ntoken_budget = true", "token_budget: expected a whole number"),
        ("a.toml", "[cache]\nmax_bytes = -1", "cache.max_bytes: must be at least 0"),
        ("a.toml", '[prompt]\nexamples = [{text = "a"}]', "prompt.examples.0.reply: is missing"),
        ("a.toml", "[fields]", "the schema is empty"),
        ("a.toml", "[engine\n", "cannot be parsed: Expected ']'"),
        ("a.toml", FIELD.encode("utf-16"), "is not UTF-8 text"),
        ("a.json", '{"late": {},}', "cannot be parsed"),
        ("a.json", '{"late": {}, "late": {}}', 'the key "late" appears twice'),
        ("a.json", "[]", "a schema is a table of fields"),
        ("a.json", "[" * 100_000, "cannot be parsed"),
    ],
    ids=lambda case: str(case)[:40],
)
def test_a_bad_config_is_refused_with_its_file_key_and_cause(read, name, content, message):
    with pytest.raises(SchemaError, match=f"{name}: .*{re.escape(message)}"):
        read(content, name)


def test_a_missing_config_is_named(tmp_path):
    with pytest.raises(SchemaError, match=r"absent\.toml: No such file"):
        Config.read(tmp_path / "absent.toml")
