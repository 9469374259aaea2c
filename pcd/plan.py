"""A schema compiled for one model: the solvers that answer its fields."""

from abc import ABC, abstractmethod

from pcd.decision import Answer
from pcd.job import Job, together
from pcd.readout import Readout
from pcd.runtime import Runtime, Solver, Task
from pcd.schema import StructuredSchema


class SchemaWithSolver(StructuredSchema, ABC):
    """A schema that answers some of its fields in a way of its own."""

    @abstractmethod
    def solver(self, runtime: Runtime) -> Solver: ...


class Plan:
    def __init__(self, schema: StructuredSchema, runtime: Runtime) -> None:
        own = [schema.solver(runtime)] if isinstance(schema, SchemaWithSolver) else []
        taken = {name for solver in own for name in solver.names}
        rest = [field for name, field in schema.fields.items() if name not in taken]
        self._solvers: list[Solver] = [*own, Readout(rest, runtime)]

    def solve(self, task: Task) -> Job[dict[str, Answer]]:
        parts = yield from together(solver.solve(task) for solver in self._solvers)
        return {name: answer for part in parts for name, answer in part.items()}
