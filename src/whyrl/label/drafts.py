"""A judge's drafts of reasons, for people to accept or edit. It needs torch."""

from collections.abc import Sequence
from pathlib import Path

from whyrl.console import in_batches
from whyrl.data.layouts.turns import prompt_of
from whyrl.data.rows import Row
from whyrl.engine.device import choose_compute
from whyrl.label.items import Item
from whyrl.rewards.judge import ASKED_AT_ONCE, Judge
from whyrl.settings.models import ComputeSettings


def draft_reasons(items: Sequence[Item], judge_file: Path, compute: ComputeSettings) -> None:
    """Give a pair the judge's choice, and its reason in each order, if the two orders agree."""
    judge = Judge(judge_file, choose_compute(compute))
    for batch in in_batches([item.content for item in items], ASKED_AT_ONCE, "draft"):
        pairs = [
            (Row(where="a pair", prompt=prompt_of(dict(c)), own=c["columns"]), c["a"], c["b"])
            for c in batch
        ]
        for content, (straight, swapped) in zip(batch, judge.both_orders(pairs), strict=True):
            if straight and swapped and straight.reason and straight.agrees_with_swapped(swapped):
                content["draft"] = {
                    "choice": straight.choice,
                    "dimensions": straight.dimensions,
                    "reasons": [straight.reason, swapped.reason],
                    "by": f"model-labelled: {judge.file.model}",
                }
