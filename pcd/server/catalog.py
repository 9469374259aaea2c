"""The configs that the server was started with, by name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from pcd.client import digest_of
from pcd.config import Config, EngineConfig
from pcd.config_file import read_tables
from pcd.decider import Decider
from pcd.errors import PcdError, SchemaError, quote
from pcd.server.allowed import is_allowed


@attrs.frozen
class Served:
    path: Path
    config: Config
    digest: str
    """Lets a client see that its own file is this one."""
    source: Mapping[str, Any] | None
    """The fields as they are written, if a request could send the same."""
    samples: tuple[str, ...]

    @classmethod
    def read(cls, path: Path, **overrides: Any) -> "Served":
        config = Config.read(path).updated(**overrides)
        shown = config.fields is not None and is_allowed(config.fields)
        tables = read_tables(path)
        source = tables.get("fields") if shown else None
        return cls(path, config, digest_of(tables), source, _samples(path))


def _samples(config: Path) -> tuple[str, ...]:
    """The playground's texts for `x.toml` are those in `samples/x/` beside it."""
    files = sorted((config.parent / "samples" / config.stem).glob("*.txt"))
    return tuple(file.read_text("utf-8-sig", errors="replace").strip() for file in files)


def by_name(files: Sequence[Served]) -> dict[str, Served]:
    """A config with no fields only sets up the engine, and gets no name."""
    named: dict[str, Served] = {}
    for file in files:
        name = file.path.stem
        if file.config.fields and named.setdefault(name, file) is not file:
            raise PcdError(f"{named[name].path} and {file.path} are both named {quote(name)}")
    return named


def shared_config(files: Sequence[Served]) -> Config:
    """The one engine's settings. No config may answer otherwise for being served with others."""
    stated = {
        key: value
        for file in reversed(files)
        for key, value in attrs.asdict(file.config.engine, recurse=False).items()
        if value is not None
    }
    own = {table: getattr(Config(), table) for table in ("fields", "fitted", "output")}
    shared = attrs.evolve(files[0].config, engine=EngineConfig(**stated), **own)
    for file in files:
        for table in attrs.fields_dict(Config).keys() - own.keys():
            _check_table(file, table, getattr(shared, table))
    return shared


def _check_table(file: Served, table: str, shared: Any) -> None:
    for key, value in attrs.asdict(getattr(file.config, table), recurse=False).items():
        if value is not None and value != getattr(shared, key):
            raise SchemaError(
                f"{file.path}: {table}.{key} differs from another config's, and a server has one "
                "engine; make them agree, or start two servers"
            )


def warm_up(engine: Decider, named: Mapping[str, Served]) -> None:
    """Compiles each config, so that a broken one stops the server and not its first caller."""
    for file in named.values():
        try:
            engine.decide(file.samples[0] if file.samples else "Hello.", file.config.fields)
        except PcdError as error:
            raise type(error)(f"{file.path}: {error}") from error
