"""The optional int8 weights, against the same model without them."""

from collections.abc import Iterator

import pytest

from benchmarks import decisions, workloads
from benchmarks.recorder import Recorder
from benchmarks.settings import Model
from pcd import Engine, StructuredSchema


@pytest.fixture(scope="module", params=["default", "int8"])
def variant(
    request: pytest.FixtureRequest, engine: Engine, model: Model
) -> Iterator[tuple[str, Engine]]:
    if model.backend != "torch":
        pytest.skip("the model of the comparison on MLX is quantized already")
    if request.param == "default":
        yield request.param, engine
        return
    with model.load(quantize=request.param) as quantized:
        yield request.param, quantized


@pytest.mark.parametrize("name", ["fraud", "support_triage"])
def test_quantized(record: Recorder, variant: tuple[str, Engine], name: str) -> None:
    workload, (contender, engine) = workloads.load(name), variant
    title, schema = f"quantized, {workload.title}", StructuredSchema(workload.schema)
    decisions.time(record, title, contender, engine, schema, workload.rows)
