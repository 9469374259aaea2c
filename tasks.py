"""Sets up .venv if need be, and runs a task in it. It needs only the standard library.

    python tasks.py demo                  decides on a sample payment
    python tasks.py test [ARGS]           runs the tests; ARGS go to pytest
    python tasks.py lint                  checks style, types and imports
    python tasks.py bench [ARGS]          runs the benchmarks; ARGS go to pytest
    python tasks.py check-model [ARGS]    compares pcd with a stock model

PCD_VENV names another folder for the virtual environment.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

ROOT = Path(__file__).resolve().parent
LIBRARIES = Path("/usr/lib")
OLDEST_PYTHON = (3, 11)


class TaskError(Exception):
    """Its message says what to do."""


class Environment:
    """A virtual environment that holds the checkout at `root` as an editable install."""

    def __init__(self, root: Path, folder: Path) -> None:
        self.root = root
        self.folder = folder
        # It is written first, so that even a half-made folder is known to be safe to clear.
        self._marker = folder / ".made-by-tasks"

    def program(self, name: str) -> Path:
        if sys.platform == "win32":
            return self.folder / "Scripts" / f"{name}.exe"
        return self.folder / "bin" / name

    def run(
        self,
        name: str,
        *args: str,
        stdin: IO[bytes] | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """Runs one of the environment's programs, and exits with its status if it fails."""
        env = {**os.environ, **(variables or {})}
        process = subprocess.Popen([self.program(name), *args], cwd=self.root, stdin=stdin, env=env)
        while process.returncode is None:
            with suppress(KeyboardInterrupt):  # Ctrl-C reaches the program too, which cleans up.
                process.wait()
        if status := process.returncode:
            raise SystemExit(status if status > 0 else 128 - status)

    def install(self, extra: str = "") -> None:
        """Does nothing if this very install has finished before."""
        current = f".installed-{self._digest()}-"
        stamp = self.folder / f"{current}{extra or 'base'}"
        if stamp.exists() and self.program("python").exists():
            return
        self._mend()
        for earlier in list(self.folder.glob(".installed*")):
            if earlier == stamp or not earlier.name.startswith(current):
                earlier.unlink()
        target = f".[{extra}]" if extra else "."
        print(f"Installing {target} in {self.folder}. It can take minutes.", file=sys.stderr)
        options = ("--quiet", "--constraint", "constraints.txt", "--editable", target)
        self.run("python", "-m", "pip", "install", *options)
        stamp.touch()

    def _digest(self) -> str:
        # An install holds absolute paths, so it does not survive a move of either folder.
        parts = [os.fsencode(self.root), os.fsencode(self.folder)]
        parts += [(self.root / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
        return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]

    def _mend(self) -> None:
        """Leaves a Python with pip in the folder."""
        if self._marker.exists():
            moved = self._marker.read_bytes() != os.fsencode(self.folder)
            if moved or not self._can_run("pip", "--version"):
                self._create()
        elif not self.folder.exists() or not any(self.folder.iterdir()):
            self._create()
        elif not (self.folder / "pyvenv.cfg").exists() or not (
            self._can_run("pip", "--version") or self._can_run("ensurepip")
        ):
            raise TaskError(
                f"{self.folder} is no working virtual environment, and tasks.py did not make it. "
                "Delete it, or name another folder in PCD_VENV."
            )

    def _can_run(self, *module: str) -> bool:
        command = [str(self.program("python")), "-I", "-m", *module]
        try:
            return subprocess.run(command, capture_output=True).returncode == 0
        except OSError:
            return False

    def _create(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for entry in set(self.folder.iterdir()) - {self._marker}:
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()
        self._marker.write_bytes(os.fsencode(self.folder))
        venv.create(self.folder, with_pip=True, symlinks=sys.platform != "win32")


def demo(environment: Environment, args: Sequence[str]) -> None:
    environment.install()
    with (environment.root / "configs/samples/fraud/account_takeover.txt").open("rb") as sample:
        environment.run("pcd", "run", "configs/fraud.toml", *args, stdin=sample)


def test(environment: Environment, args: Sequence[str]) -> None:
    environment.install("test")
    environment.run("python", "-m", "pytest", *args, variables=_openblas())


def lint(environment: Environment, args: Sequence[str]) -> None:
    if args:
        raise TaskError("lint takes no arguments")
    environment.install("test")
    environment.run("ruff", "check", ".")
    environment.run("ruff", "format", "--check", ".")
    if not (environment.root / "pcd" / "proposers").is_dir():
        raise TaskError(
            "the checks of types and imports need pcd/proposers and pcd/cache to be links. "
            "Run them in a clone made with `git clone -c core.symlinks=true`."
        )
    environment.run("mypy")
    environment.run("lint-imports")


def bench(environment: Environment, args: Sequence[str]) -> None:
    environment.install("bench")
    # No OpenBLAS here: preloading it could also replace torch's own matrix multiplies.
    options = ("--benchmark-quiet", "--chart=docs/speed.svg")
    environment.run("python", "-m", "pytest", "benchmarks", *options, *args)


def check_model(environment: Environment, args: Sequence[str]) -> None:
    environment.install()
    environment.run("python", "-m", "tests.check_model", *args)


def _openblas() -> dict[str, str]:
    """MLX's Linux build multiplies matrices about 70 times as fast when OpenBLAS is preloaded."""
    found = sorted(LIBRARIES.glob("*/libopenblas.so.0")) if sys.platform == "linux" else []
    if not found:
        return {}
    return {"LD_PRELOAD": f"{found[0]} {os.environ.get('LD_PRELOAD', '')}".strip()}


TASKS: dict[str, Callable[[Environment, Sequence[str]], None]] = {
    "demo": demo,
    "test": test,
    "lint": lint,
    "bench": bench,
    "check-model": check_model,
}


def main(argv: Sequence[str]) -> int:
    if list(argv) in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    if not argv or argv[0] not in TASKS:
        print(__doc__, file=sys.stderr)
        return 2
    try:
        if sys.version_info < OLDEST_PYTHON:
            raise TaskError("pcd needs Python {}.{} or later".format(*OLDEST_PYTHON))
        folder = (ROOT / (os.environ.get("PCD_VENV") or ".venv")).resolve()
        TASKS[argv[0]](Environment(ROOT, folder), argv[1:])
    except (TaskError, OSError, subprocess.CalledProcessError) as error:
        print(f"tasks.py: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
