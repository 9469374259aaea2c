"""The model's own reply lists questions about the text, and it fills in each answer."""

from collections.abc import Sequence

from pcd.prompt.context import Context
from pcd.prompt.wording import Wording, meanings, option_list, question, yes_no_question
from pcd.proposers.asking import Question
from pcd.proposers.base import Proposal
from pcd.schema.field import Field


class WorksheetFormat:
    """A field costs only its question. Fitted files rest on its exact tokens."""

    wording = Wording()
    frame = ("", "")
    neutral = ""

    def show(self, context: Context) -> Context:
        return context

    def bias(self, proposal: Proposal, context: Context) -> Sequence[float] | None:
        return None

    def ask(self, field: Field, proposal: Proposal) -> Sequence[Question]:
        lead, tail = proposal.lead, proposal.tail
        if lead is None and tail is None and proposal.is_yes_or_no:
            lead, tail = meanings(field), yes_no_question(field)
        elif lead is None and tail is None:
            heading = "Scale" if proposal.layout == field.type == "score" else "Options"
            lead, tail = f"{question(field)} {option_list(proposal.options, heading)}", "Answer:"
        lead = option_list(proposal.options) if lead is None else lead
        return [
            Question(
                # The line break lets "1" win against "10".
                [[f"{text}\n" for text in candidate.texts] for candidate in proposal.candidates],
                lead=f"{lead}\n" if lead else "",
                reply=question(field) if tail is None else tail,
                separator=proposal.separator,
                contrast=proposal.contrast,
            )
        ]
