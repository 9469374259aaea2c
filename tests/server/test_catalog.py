import pytest

from pcd import Config, PcdError
from pcd.server import catalog
from pcd.testing import ScriptedEngine

FIELD = '\n[fields.late]\ntype = "boolean"\n'


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, text, **overrides):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(text)
        return catalog.Served.read(path, **overrides)

    return write_and_read


def test_a_named_model_and_a_config_with_no_fields_apply_to_all(read):
    files = [
        read("a.toml", FIELD),
        read("b.toml", '[engine]\nmodel = "owner/model"' + FIELD),
        read("engine.toml", "[engine]\ntemperature = 2.0"),
    ]
    assert catalog.shared_config(files) == Config().updated(model="owner/model", temperature=2.0)
    assert list(catalog.by_name(files)) == ["a", "b"]


@pytest.mark.parametrize(
    ("first", "second", "key"),
    [
        ('[engine]\nmodel = "a/b"', '[engine]\nmodel = "c/d"', "engine.model"),
        ("", "[engine]\ntemperature = 2.0", "engine.temperature"),
        ('[prompt]\ninstructions = "Be brief."', "", "prompt.instructions"),
    ],
)
def test_configs_that_need_different_engines_are_refused(read, first, second, key):
    files = [read("a.toml", first + FIELD), read("b.toml", second + FIELD)]
    with pytest.raises(PcdError, match=f"toml differ in {key}"):
        catalog.shared_config(files)


def test_an_override_settles_a_difference(read):
    files = [read(f"{name}.toml", f'[engine]\nmodel = "{name}/m"', model="c/m") for name in "ab"]
    assert catalog.shared_config(files).engine.model == "c/m"


def test_two_configs_cannot_share_a_name(read):
    with pytest.raises(PcdError, match='both named "a"'):
        catalog.by_name([read("a.toml", FIELD), read("other/a.toml", FIELD)])


def test_warming_up_blames_the_config_that_cannot_run(read):
    named = catalog.by_name([read("a.toml", '[fields.x]\ntype = "enum"\nproposer = "no.Such"')])
    with pytest.raises(PcdError, match=r"a\.toml: fields\.x"):
        catalog.warm_up(ScriptedEngine({}), named)
