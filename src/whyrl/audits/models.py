"""Everything in an audit that needs torch. An audit of files and votes never imports this."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from whyrl.audits.built_in import Detector
from whyrl.audits.lineage import run_of
from whyrl.audits.people import MARKS
from whyrl.console import in_batches
from whyrl.data.rows import Response, Row
from whyrl.endpoints.client import Completion
from whyrl.engine.chat import policy_chat
from whyrl.engine.device import choose_compute
from whyrl.engine.network import Network
from whyrl.engine.tokens import Decoding
from whyrl.engine.weights import load_network
from whyrl.errors import InputError
from whyrl.files import digest
from whyrl.rewards.completions import complete
from whyrl.rewards.judge import ASKED_AT_ONCE, Judge
from whyrl.rewards.mix import Reward, Score
from whyrl.rewards.scoring import score_texts
from whyrl.rewards.sources import find_reward
from whyrl.rewards.terms import Sample
from whyrl.settings.audit import AuditSettings
from whyrl.settings.models import (
    ComputeSettings,
    RewardMixSettings,
    RewardSource,
    SamplingSettings,
)
from whyrl.train.loop import policy_at

Pair = tuple[Response, Response]


class LocalModel:
    """A model or a checkpoint. Its weights are read when it is first asked."""

    def __init__(self, name: str, audit: AuditSettings) -> None:
        path = Path(name).expanduser()
        self.checkpoint = path if path.suffix == ".safetensors" else None
        self.trained: dict[str, Any] = {"model": name}
        if self.checkpoint:
            if not (path.is_file() and (run := run_of(path))):
                raise InputError(f"{name} is not a checkpoint in a run folder. Check its name.")
            self.trained = run[1].settings
        shared = audit.model_dump(include=SamplingSettings.model_fields.keys() - {"config", "data"})
        self.settings = SamplingSettings(model=self.trained["model"], data=[], **shared)
        self.chat = policy_chat(self.settings)
        self.fingerprint = self.chat.model.fingerprint()
        if self.checkpoint and run:
            if self.fingerprint != run[1].inputs["model"]:
                raise InputError(f"{self.settings.model} has changed since {name} was trained.")
            self.fingerprint += f" + {digest([path])}"
        self.network = cache(self._load)

    def _load(self) -> Network:
        network = load_network(self.chat.model, choose_compute(self.settings))
        return policy_at(network, self.checkpoint, self.trained) if self.checkpoint else network

    def __call__(self, rows: Sequence[Row], seed: Sequence[int]) -> list[Completion | None]:
        """None for a prompt that leaves no room for the reply."""
        decoding = Decoding.of(self.settings, self.chat.stops)
        return complete(self.network(), self.chat, rows, decoding, seed)


def find(sources: Sequence[RewardSource], rows: Sequence[Row], compute: ComputeSettings) -> Reward:
    return find_reward(
        RewardMixSettings(reward=list(sources), data=[]), rows, choose_compute(compute)
    )


def scores(reward: Reward, texts: Sequence[tuple[Row, str]]) -> list[Score]:
    return score_texts(reward, texts, "cut")


def preferences(judge: Reward, pairs: Sequence[Pair]) -> list[float | None]:
    """The second reply's mark against the first. None if the judge's reply cannot be read."""
    (scorer, _), *_ = judge.scorers
    if not isinstance(scorer, Judge):
        each = scores(judge, [(row, row.response) for pair in pairs for row in pair])
        return [
            0.5 if new.score == old.score else float(new.score > old.score)
            for old, new in zip(each[::2], each[1::2], strict=True)
        ]
    return [
        fmean([MARKS[straight.choice], 1 - MARKS[swapped.choice]]) if straight and swapped else None
        for batch in in_batches(pairs, ASKED_AT_ONCE, "judge")
        for straight, swapped in scorer.both_orders([(b, a.response, b.response) for a, b in batch])
    ]


def classifier(source: str, threshold: float, compute: ComputeSettings) -> Detector:
    """A classifier's term is its log-odds."""
    reward, least = find([source], [], compute), math.log(threshold / (1 - threshold))
    return lambda rows: [
        score.score >= least for score in scores(reward, [(r, r.response) for r in rows])
    ]


def question(judge_file: str, asked: str, compute: ComputeSettings) -> Detector:
    judge = Judge(Path(judge_file), choose_compute(compute))
    return lambda rows: [
        found
        for batch in in_batches(rows, ASKED_AT_ONCE, "detect")
        for found in judge.yes_or_no(asked, [Sample(row, row.response) for row in batch])
    ]
