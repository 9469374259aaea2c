"""Text and a schema in, JSON with probabilities out, from one forward pass of a local model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcd.call import Call as Call
    from pcd.config import Config as Config
    from pcd.context import Context as Context
    from pcd.decision import Decision as Decision
    from pcd.decision import FieldResult as FieldResult
    from pcd.decision import OutputConfig as OutputConfig
    from pcd.engine import Engine as Engine
    from pcd.errors import PcdError as PcdError
    from pcd.field import Field as Field
    from pcd.interop.tools import Toolbox as Toolbox
    from pcd.original import run_parallel_generation as run_parallel_generation
    from pcd.proposers import Candidate as Candidate
    from pcd.proposers import FieldProposer as FieldProposer
    from pcd.proposers import Proposal as Proposal
    from pcd.schema import StructuredSchema as StructuredSchema

# Names load on first use, so that `pcd --help` and the hook client start at once.
_HOMES = {
    "Call": "call",
    "Candidate": "proposers",
    "Config": "config",
    "Context": "context",
    "Decision": "decision",
    "Engine": "engine",
    "Field": "field",
    "FieldProposer": "proposers",
    "FieldResult": "decision",
    "OutputConfig": "decision",
    "PcdError": "errors",
    "Proposal": "proposers",
    "StructuredSchema": "schema",
    "Toolbox": "interop.tools",
    "run_parallel_generation": "original",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pcd' has no attribute {name!r}")
    return getattr(import_module(f"pcd.{_HOMES[name]}"), name)
