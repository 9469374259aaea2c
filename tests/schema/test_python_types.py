from __future__ import annotations

import asyncio
import dataclasses
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NewType, NotRequired, TypedDict

import attrs
import pydantic
import pytest

from pcd import PcdError, Toolbox
from pcd.testing import ScriptedEngine

if TYPE_CHECKING:
    from decimal import Decimal

Count = NewType("Count", int)


@attrs.frozen
class Private:
    _size: int = attrs.field(metadata={"description": "How large?"})


@dataclasses.dataclass
class Seeded:
    size: dataclasses.InitVar[int]


class Query(TypedDict):
    size: Count
    folder: NotRequired[Path]


class Store:
    async def find(self, query: Query, user: str = "nobody") -> Decimal:
        return query, user


def parameters(tool):
    (found,) = Toolbox([tool]).tools.values()
    return found.parameters


@pytest.mark.parametrize(
    ("kind", "expected"), [(Private, Private(3)), (Seeded, Seeded(3)), (Query, {"size": 3})]
)
def test_postponed_annotations_are_resolved_for_every_kind_of_class(kind, expected):
    assert ScriptedEngine({"size": 3, "folder": None}).decide("text", kind).instance == expected
    assert parameters(kind)["required"] == ["size"]


def test_a_private_field_keeps_its_description():
    assert parameters(Private)["properties"]["size"]["description"] == "How large?"


def test_what_a_partial_binds_is_hidden_from_the_model():
    tool = partial(Store().find, user="ann")
    assert list(parameters(tool)["properties"]) == ["query"]
    engine = ScriptedEngine({"tool": "find", "arguments": {"query": {"size": 1, "folder": "a"}}})
    result = asyncio.run(engine.call("text", [tool]).run())
    assert result == ({"size": 1, "folder": Path("a")}, "ann")


def test_a_class_does_not_take_its_description_from_its_base():
    assert Toolbox([pydantic.create_model("Bare", x=(int, ...))]).tools["Bare"].description == ""


def bounded(size: int = pydantic.Field(5, gt=0)): ...
def misspelt(size: Path.nothing): ...
def listed(sizes: [int]): ...


@pytest.mark.parametrize(
    ("tool", "message"),
    [(bounded, "only in a Pydantic model"), (misspelt, "cannot read"), (listed, "not supported")],
)
def test_an_annotation_that_cannot_be_kept_is_refused(tool, message):
    with pytest.raises(PcdError, match=message):
        Toolbox([tool])
