"""Labelling a file: its rate against `decide_many`, and its memory as the file grows."""

import csv
import json
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks import batch_memory, memory, workloads
from benchmarks.recorder import Recorder
from benchmarks.results import Target
from benchmarks.settings import Model, Settings
from benchmarks.test_memory import in_new_process
from pcd.batch import label_file

ROUNDS = 5
REPEATS = 10


def write(path: Path, texts: Sequence[str]) -> Path:
    rows = [{"id": f"{number:07}", "text": text} for number, text in enumerate(texts)]
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
        return path
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def test_rate(record: Recorder, settings: Settings, small_model: Model, tmp_path: Path) -> None:
    """The ways take turns, since the machine drifts by more than they differ."""
    spam = workloads.load("sms_spam")
    size = max(1, min(settings.rows, len(spam.rows)) // 4)
    copies = {"decide_many": 1, "batch": 1, f"batch, each row {REPEATS} times": REPEATS}
    # An engine each, so that none finds another's contexts in its cache.
    engines = {way: small_model.load(fields=spam.schema) for way in copies}
    rates: dict[str, list[float]] = {way: [] for way in copies}
    for engine in engines.values():
        engine.decide(workloads.WARM_UP)
    for turn in range(min(ROUNDS, settings.rounds, len(spam.rows) // size)):
        texts = spam.contexts[turn * size : (turn + 1) * size]
        for way in reversed(copies) if turn % 2 else copies:
            source = write(tmp_path / f"{turn}-{copies[way]}.csv", texts * copies[way])
            run: Callable[[], object] = partial(engines[way].decide_many, texts)
            if way != "decide_many":
                run = partial(label_file, engines[way], source, source.with_suffix(".out.csv"))
            started = time.perf_counter()
            run()
            rates[way].append(size * copies[way] / (time.perf_counter() - started))
    for way, engine in engines.items():
        engine.close()
        target = Target(at_least=0.95) if way == "batch" else Target()
        workload = f"sms_spam, a CSV file of {size} texts"
        record.figure(workload, way, small_model, rates[way], "rows/s", target=target)


@pytest.mark.skipif(not memory.STATUS.exists(), reason="reads Linux's /proc")
@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_memory(record: Recorder, tmp_path: Path, suffix: str) -> None:
    news = workloads.load("ag_news").contexts
    # Every buffer is full by the end of the smaller file.
    for rows, target in (5_000, Target()), (50_000, Target(at_most=1.05)):
        texts = [f"{number}: {news[number % len(news)]}" for number in range(rows)]
        peak = in_new_process(batch_memory.peak, write(tmp_path / f"in{suffix}", texts))
        workload = f"batch memory, {suffix} to {suffix}"
        record.figure(workload, f"{rows:,} rows", None, [peak], "MB", target=target)
