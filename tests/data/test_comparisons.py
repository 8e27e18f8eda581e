from pathlib import Path

import pytest

from whyrl.data.comparisons import compare
from whyrl.data.reader import read
from whyrl.data.rows import Vote
from whyrl.rewards.accuracy import accuracies

SHARED = Path(__file__).parents[3] / "shared" / "data"


def gather(*votes):
    rows = [{"prompt": "p", "a": a, "b": b, "choice": choice} for a, b, choice in votes]
    return compare(read(rows, Vote))


def test_votes_in_either_order_make_one_soft_or_majority_label():
    (only,) = gather(*[("x", "y", "a"), ("y", "x", "b")] * 2, ("x", "y", "tie"), ("y", "x", "a"))
    assert (only.label("soft"), only.label("majority")) == (pytest.approx(4.5 / 6), 1)


def test_half_of_the_votes_is_no_majority():
    (only,) = gather(("x", "y", "a"), ("x", "y", "both_bad"))
    assert (only.winner, only.label("majority"), only.label("soft")) == (0, 0.5, 0.75)


@pytest.mark.skipif(not SHARED.exists(), reason="the public vote files are not beside the checkout")
def test_the_published_figures_of_the_debates_are_reproduced():
    comparisons = compare(read(SHARED / "debates-test.jsonl.gz", Vote))
    longer = [len(each.first.a) - len(each.first.b) for each in comparisons]
    found = accuracies(comparisons, longer, longer)
    assert (found["comparisons"], found["comparisons_length_matched"]) == (1331, 348)
    assert found["longer_wins"] == pytest.approx(0.72, abs=0.01)
    assert found["accuracy_length_matched"] == pytest.approx(0.58, abs=0.01)
