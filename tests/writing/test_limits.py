import pytest

from pcd.writing.limits import loosen, tighten

SHORT = {"type": "string", "maxLength": 3}
NESTED = {"properties": {"names": {"items": {"anyOf": [SHORT, {"type": "null"}]}}}}


@pytest.mark.parametrize(
    ("value", "shape", "expected"),
    [
        ({"names": ["abc", None]}, NESTED, ({"names": ["abc", None]}, True)),
        ({"names": ["abcd"]}, NESTED, ({"names": ["abc"]}, False)),
        ([1, 2, 1], {"uniqueItems": True}, ([1, 2], True)),
        (float("inf"), {"type": "number"}, (None, False)),
    ],
)
def test_a_written_value_is_fitted_to_its_shape_and_a_cut_is_told(value, shape, expected):
    assert tighten(value, shape) == expected


def test_only_free_text_may_overrun_its_limit():
    assert loosen(NESTED)["properties"]["names"]["items"]["anyOf"][0]["maxLength"] > 3
    for fixed in ({"minLength": 3}, {"pattern": "a+"}):
        assert loosen(SHORT | fixed) == SHORT | fixed
