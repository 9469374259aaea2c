"""llama.cpp's server on loopback, writing JSON under a grammar with its prompt cache on."""

import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import torch

from benchmarks.rivals import gguf_file
from benchmarks.rivals.base import Answers, Decide, Refusal, Rival
from benchmarks.rivals.prompts import JsonTask
from benchmarks.rivals.stock_torch import TorchStock
from benchmarks.settings import Model
from benchmarks.workloads import Question

HOST = "127.0.0.1"


class LlamaCpp(Rival):
    def __init__(self, model: Model) -> None:
        program = shutil.which("llama-server")
        if program is None:
            raise Refusal("llama-server is not on PATH")
        stock = TorchStock(model)
        self._tokenizer, self._window = stock.tokenizer, stock.window
        with ExitStack() as stack:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "model.gguf"
            gguf_file.write(stock, path)
            port = _free_port()
            options = {
                "--model": path,
                "--host": HOST,
                "--port": port,
                "--threads": torch.get_num_threads(),
                "--ctx-size": self._window,
                "--parallel": 1,
                # Its second cache, of whole earlier prompts, only costs time on new contexts.
                "--cache-ram": 0,
            }
            command = [program, *(str(word) for pair in options.items() for word in pair)]
            server = stack.enter_context(
                subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            )
            stack.callback(server.terminate)
            self._client = stack.enter_context(
                httpx.Client(base_url=f"http://{HOST}:{port}", timeout=None, trust_env=False)
            )
            self._wait_for(server)
            self._resources = stack.pop_all()

    def prepare(self, questions: Sequence[Question]) -> Decide:
        task = JsonTask(questions)
        prompt, grammar = task.prompt(self._tokenizer, self._window), task.grammar()
        self._complete(prompt=prompt.head, n_predict=1)

        def decide(context: str) -> Answers:
            tokens = prompt.head + prompt.rest(context)
            return task.parse(self._complete(prompt=tokens, grammar=grammar, stop=["}"]) + "}")

        return decide

    def close(self) -> None:
        self._resources.close()

    def _complete(self, **request: object) -> str:
        request |= {"temperature": 0, "cache_prompt": True}
        return str(
            self._client.post("/completion", json=request).raise_for_status().json()["content"]
        )

    def _wait_for(self, server: subprocess.Popen[bytes]) -> None:
        while server.poll() is None:
            with suppress(httpx.ConnectError):
                if self._client.get("/health").is_success:
                    return
            time.sleep(0.1)
        raise RuntimeError(f"llama-server ended with status {server.returncode}")


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])
