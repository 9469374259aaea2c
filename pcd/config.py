"""Settings, from a TOML file, a bare schema in JSON, or keyword arguments."""

import sys
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import attrs

from pcd.config_file import read_tables
from pcd.decision import OutputConfig
from pcd.embedder import DEFAULT_EMBEDDER
from pcd.errors import SchemaError
from pcd.fitting.settings import FittedConfig
from pcd.proposers.model_free import DraftConfig
from pcd.schema import StructuredSchema, as_schema
from pcd.structure import converter, structure, within
from pcd.wording import Wording
from pcd.writing.wording import VALUES

# The keys of `[engine]` that may be paths, and how to tell that one is.
_PATHS = {"model": Path.is_dir, "embedder": Path.is_dir, "calibration": Path.is_file}


@attrs.frozen
class EngineConfig:
    """The `[engine]` table. None stands for the best choice on this machine."""

    model: str | None = None
    revision: str | None = None
    backend: Literal["mlx", "torch"] | None = None
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    quantize: Literal["int8", "int4"] | None = None
    """Rounds the weights as they load, which moves probabilities a little."""
    prepack: bool = True
    """Spends seconds at loading to make every pass on a CPU faster."""
    device: str | None = None
    embedder: str = DEFAULT_EMBEDDER
    """A hub name, a folder, or "off"."""
    calibration: str = "auto"
    """Or "thorough", "off", or a file."""
    temperature: float = attrs.field(default=1.0, validator=within(0.001))
    token_budget: int = attrs.field(default=2048, validator=within(1))
    """The most tokens in one pass."""
    prefill_chunk: int = attrs.field(default=512, validator=within(1))
    """The tokens that a request over the budget adds to each pass."""
    window: int | None = attrs.field(default=None, validator=within(1))
    """Lowers the model's own window."""
    overflow: Literal["error", "drop_oldest"] = "error"


@attrs.frozen
class CacheConfig:
    """The `[cache]` table."""

    max_bytes: int = attrs.field(default=2 << 30, validator=within(0))


@attrs.frozen
class Config:
    engine: EngineConfig = attrs.field(factory=EngineConfig)
    cache: CacheConfig = attrs.field(factory=CacheConfig)
    prompt: Wording = attrs.field(factory=Wording)
    value_prompt: Wording = VALUES
    draft: DraftConfig = attrs.field(factory=DraftConfig)
    output: OutputConfig = attrs.field(factory=OutputConfig)
    fitted: FittedConfig = attrs.field(factory=FittedConfig)
    fields: StructuredSchema | None = None
    """With a fitted file, they come with what it has learnt."""

    @classmethod
    def read(cls, path: str | PathLike[str], fitted: str | None = None) -> "Config":
        """Paths and plugin modules in the file are looked for beside it.

        `fitted` replaces the fitted file that it names, and "" stands for none.
        """
        file = Path(path)
        tables = read_tables(file)
        try:
            structure(dict.fromkeys(tables.keys() - attrs.fields_dict(cls).keys()), cls)
            config = cls()._merged(tables)
        except SchemaError as error:
            raise SchemaError(f"{file}: {error}") from None
        folder = file.resolve().parent
        if fitted is None and config.fitted.path:
            fitted = str(folder / config.fitted.path)
        if fitted is not None:
            config = config.updated(fitted=fitted)
        fields = config.fields.fields.values() if config.fields else ()
        if any(field.proposer for field in fields) and str(folder) not in sys.path:
            sys.path.append(str(folder))  # Last, so that it shadows no installed package.
        paths = {key: folder / given for key in _PATHS if (given := getattr(config.engine, key))}
        return config.updated(**{key: path for key, path in paths.items() if _PATHS[key](path)})

    def updated(self, /, **options: Any) -> "Config":
        """Takes the keys of `[engine]`, and tables by name. None changes nothing."""
        config = self._merged(options)
        if config.fitted.path and (options.get("fitted") or options.get("fields")):
            from pcd.fitting.fitted import Fitted  # It is built on modules that import this one.

            loaded = Fitted.load(config.fitted.path, config.fields, config.fitted.unfitted)
            return attrs.evolve(config, fields=loaded.with_guarantees(config.fitted.guarantees))
        return config

    def _merged(self, options: Mapping[str, Any]) -> "Config":
        given = {key: value for key, value in options.items() if value is not None}
        tables = {key: given.pop(key) for key in attrs.fields_dict(Config) if key in given}
        given |= {key: str(given[key]) for key in _PATHS if isinstance(given.get(key), PathLike)}
        config = self
        for name, table in [*tables.items(), ("engine", given)]:
            config = attrs.evolve(config, **{name: _merge(name, getattr(config, name), table)})
        return config


def _merge(name: str, current: Any, table: Any) -> Any:
    if name == "fields":
        return as_schema(table)
    if name == "fitted" and isinstance(table, str | PathLike):
        table = {"path": str(table)}
    if isinstance(table, Mapping):
        table = {**attrs.asdict(current, recurse=False), **table}
    return structure(table, type(current), name)


converter.register_structure_hook(StructuredSchema, lambda fields, _: as_schema(fields))
