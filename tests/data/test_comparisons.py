import pytest

from tests.saving import SHARED, needs_shared
from whyrl.data.comparisons import compare
from whyrl.data.reader import read
from whyrl.data.rows import Vote
from whyrl.data.tally import Tally
from whyrl.rewards.accuracy import accuracies
from whyrl.settings.data import ReadSettings


def gather(*votes):
    rows = [{"prompt": "p", "a": a, "b": b, "choice": choice} for a, b, choice in votes]
    return compare(read(ReadSettings(data=rows), Vote, Tally()))


def test_votes_in_either_order_make_one_soft_or_majority_label():
    (only,) = gather(*[("x", "y", "a"), ("y", "x", "b")] * 2, ("x", "y", "tie"), ("y", "x", "a"))
    assert (only.label("soft"), only.label("majority")) == (pytest.approx(4.5 / 6), 1)


def test_half_of_the_votes_is_no_majority():
    (only,) = gather(("x", "y", "a"), ("x", "y", "both_bad"))
    assert (only.winner, only.label("majority"), only.label("soft")) == (0, 0.5, 0.75)


@needs_shared
def test_the_published_figures_of_the_debates_are_reproduced():
    comparisons = compare(read(ReadSettings(data=SHARED / "debates-test.jsonl.gz"), Vote, Tally()))
    longer = [len(each.first.a) - len(each.first.b) for each in comparisons]
    found = accuracies(comparisons, longer, longer)
    assert (found["comparisons"], found["comparisons_length_matched"]) == (1331, 348)
    assert found["longer_wins"] == pytest.approx(0.72, abs=0.01)
    assert found["accuracy_length_matched"] == pytest.approx(0.58, abs=0.01)
