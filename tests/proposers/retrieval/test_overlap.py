import pytest

from pcd.proposers.retrieval.overlap import WordIndex

INDEX = WordIndex(["Zorblat valves for boats", "Quenby valves for boats", "Rope for boats", ""])


def test_a_rare_word_counts_for_more_than_a_common_one():
    zorblat, quenby, rope, _ = INDEX.overlaps("a ZORBLAT valve")
    assert zorblat > 2 * quenby > rope == 0


def test_a_text_overlaps_itself_wholly_and_other_words_dilute_that():
    assert INDEX.overlaps("rope for boats")[2] == pytest.approx(1)
    assert INDEX.overlaps("what is the best month for Lisbon")[2] < 0.15


@pytest.mark.parametrize("text", ["", "?!", "天気"])
def test_a_text_with_no_known_word_overlaps_nothing(text):
    assert INDEX.overlaps(text).tolist() == [0, 0, 0, 0]
