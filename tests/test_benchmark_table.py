from pathlib import Path

from benchmarks import results, table
from benchmarks.results import Result, Target

OURS = Result("news", "pcd", "tiny", (10, 40, 1), accuracies=(1, 0, 0))


def cells(*rows: Result) -> list[str]:
    """The last line of the table, from its contender on."""
    return [cell.strip() for cell in table.render(rows).splitlines()[-1].split("|")[3:-1]]


def test_a_rival_is_compared_only_on_the_rounds_that_it_ran() -> None:
    rival = Result("news", "slow", "tiny", (30, 120), accuracies=(1, 1))
    assert cells(OURS, rival) == ["slow", "75.0 ms", "2", "3.00×", "", "1.00 (0.50)", ""]


def test_a_missed_target_is_shown_as_missed() -> None:
    rival = Result("news", "close", "tiny", (19,), target=Target(at_least=2, under=20))
    assert "≥ 2× MISSED, ≤ 20 ms met" in cells(OURS, rival)


def test_a_refusal_has_no_ratio_and_meets_no_target() -> None:
    rival = Result("news", "picky", "tiny", (), target=Target(at_least=2), note="refused")
    assert cells(OURS, rival) == ["picky", "–", "", "", "", "", "refused"]


def test_rows_of_different_models_are_not_compared() -> None:
    assert cells(OURS, Result("news", "other", "large", (30,)))[3] == ""


def test_rows_are_read_back_as_they_were_written(tmp_path: Path) -> None:
    rows = [OURS, Result("memory", "pcd", "", (5,), "MB", target=Target(at_most=1))]
    for row in rows:
        results.append(tmp_path / "results.jsonl", row)
    assert results.read(tmp_path / "results.jsonl") == rows
