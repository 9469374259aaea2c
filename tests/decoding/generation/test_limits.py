import pytest

from pcd.decoding.generation.limits import loosen, tighten

SHORT = {"type": "string", "maxLength": 3}
NESTED = {"properties": {"names": {"items": {"anyOf": [SHORT, {"type": "null"}]}}}}


@pytest.mark.parametrize(
    ("value", "shape", "expected"),
    [
        ({"names": ["abc", None]}, NESTED, ({"names": ["abc", None]}, True)),
        ({"names": ["abcd"]}, NESTED, ({"names": ["abc"]}, False)),
        ([1, 2, 1], {"uniqueItems": True}, ([1, 2], True)),
        (float("inf"), {"type": "number"}, (None, False)),
        ("abcd", SHORT | {"anyOf": [{"type": "string"}]}, ("abc", False)),
        ("abcd", {"oneOf": [SHORT, {"type": "array"}]}, ("abc", False)),
        (2**63, {"maximum": 2**63 - 1}, (2**63, False)),
    ],
)
def test_a_written_value_is_fitted_to_its_shape_and_a_cut_is_told(value, shape, expected):
    assert tighten(value, shape) == expected


def test_a_string_may_overrun_its_limit_unless_its_length_or_value_is_fixed():
    assert loosen(NESTED)["properties"]["names"]["items"]["anyOf"][0]["maxLength"] > 3
    assert loosen(SHORT | {"pattern": "a+"})["maxLength"] > 3
    for fixed in ({"minLength": 3}, {"enum": ["a", "abcd"]}):
        assert loosen(SHORT | fixed) == SHORT | fixed
