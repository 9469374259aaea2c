"""A bounded flood on loopback, against a server in its own process, whose memory is its own."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse

import psutil
import pytest

from tests.server.harness import SCHEMA, launched

CAPACITY, WAVES, WAVE = 4, 10, 400
# Shared passes have sizes of their own, and the first waves fill the kernel cache with those.
WARM_WAVES = 5


def test_at_ten_times_capacity_each_gets_its_own_answer_or_a_429_in_flat_memory(
    tiny_model, quick_engine, tmp_path
):
    config = tmp_path / "small_cache.toml"
    config.write_text("[cache]\nmax_bytes = 500_000\n")
    rng = random.Random(0)
    answers, statuses, megabytes = {}, set(), []

    def send(context, stays):
        with server.open({"context": context, "schema": SCHEMA}) as connection:
            if stays:
                response = HTTPResponse(connection)
                response.begin()
                statuses.add(response.status)
                if response.status == 200:
                    answers[context] = json.load(response)["fields"]["hurt"]["prob"]
        time.sleep(0.05)  # With no pause, refusals would leave the model no processor time.

    with (
        launched(
            tmp_path / "log", config, f"--model={tiny_model}", f"--max-queue={CAPACITY}"
        ) as server,
        ThreadPoolExecutor(10 * CAPACITY) as clients,
    ):
        # The tensor library keeps a bounded number of kernels, one for each size of pass.
        for words in range(200):
            server.post("/v1/decide", context=f"{rng.random()}" + " word" * words)
        for _ in range(WAVES):
            contexts = [f"Order {rng.random()} is {'very ' * (i % 9)}late." for i in range(WAVE)]
            list(clients.map(send, contexts, [i % 5 > 0 for i in range(WAVE)]))
            megabytes.append(psutil.Process(server.process.pid).memory_info().rss / 1e6)
        metrics = server.http.get("/metrics").text

    assert statuses == {200, 429}
    assert 'status="499"' in metrics
    assert 'status="5' not in metrics
    alone = quick_engine.decide_many(list(answers), SCHEMA)
    assert list(answers.values()) == pytest.approx([d["hurt"].prob for d in alone], abs=1e-4)
    assert len({round(prob, 3) for prob in answers.values()}) > 10  # A mix-up would show.
    assert megabytes[-1] - megabytes[WARM_WAVES - 1] < 20
