"""What a rival is given and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from benchmarks.workloads import Question

Answers = Mapping[str, object]
Decide = Callable[[str], Answers]


class Refusal(Exception):
    """The rival cannot take this workload, or cannot run here. The message goes in the table."""


class Rival(ABC):
    @abstractmethod
    def prepare(self, questions: Sequence[Question]) -> Decide:
        """Do all the work that does not depend on the context. This is not timed."""

    def close(self) -> None:  # noqa: B027
        """End any process that the rival started."""
