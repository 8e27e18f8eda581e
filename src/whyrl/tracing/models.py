"""Everything in a trace that needs torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from whyrl.console import in_batches
from whyrl.data.rows import Prompt, Response, Row
from whyrl.data.taught import Taught
from whyrl.engine.device import choose_compute
from whyrl.errors import InputError
from whyrl.rewards.edits import style
from whyrl.rewards.mix import Reward
from whyrl.rewards.model import RewardModel
from whyrl.rewards.scoring import SAMPLES_AT_ONCE
from whyrl.rewards.sources import find_reward
from whyrl.rewards.terms import Sample
from whyrl.runs.manifest import Manifest, functions_in, named_by
from whyrl.settings.models import PaymentSettings, RewardMixSettings
from whyrl.settings.tracing import TraceSettings
from whyrl.tracing.lessons import Lessons
from whyrl.tracing.likeness import Texts


def paid_by(settings: TraceSettings, run: Path | None, rows: Sequence[Row]) -> Reward:
    """As the run was paid, with its weights and caps, unless another reward is named."""
    manifest = Manifest.find(run) if run else None
    if manifest and not settings.reward and (functions := functions_in(manifest)):
        raise InputError(
            f"{run} was paid by {functions[0]}, a function that was given in Python. "
            f"Give the same reward again, which was {manifest.settings['reward']}."
        )
    sources: list[Any] = settings.reward or (named_by(run, "reward") if run else [])
    if not sources:
        raise InputError("Give the --reward that it was trained against, or the --run.")

    def find(**payment: Any) -> Reward:
        given = RewardMixSettings(data=[], reward=sources, **payment)
        return find_reward(given, rows, choose_compute(settings))

    if not manifest:
        return find()
    if manifest.inputs.get("reward") != (reward := find()).fingerprint().get("reward"):
        if settings.reward:
            return reward
        raise InputError(f"The reward has changed since {run} was trained. Give it as --reward.")
    names = {*PaymentSettings.model_fields, "reward_weight"} - {"config", "verify_reasons"}
    return find(**{name: manifest.settings[name] for name in names})


class Reader:
    """A reward run's view of responses. Each is read once. With no run, there are no states."""

    def __init__(self, model: RewardModel | None) -> None:
        self.model = model
        self._pooled: dict[tuple[Prompt, str], torch.Tensor] = {}

    def pooled(self, rows: Sequence[Response]) -> torch.Tensor:
        assert self.model
        new = {
            (r.prompt, r.response): r for r in rows if (r.prompt, r.response) not in self._pooled
        }
        for keys in in_batches(sorted(new, key=repr), SAMPLES_AT_ONCE, "read"):
            states, _ = self.model.read([Sample(new[key], key[1]) for key in keys])
            self._pooled |= zip(keys, states, strict=True)
        return torch.stack([self._pooled[row.prompt, row.response] for row in rows])

    def __call__(self, rows: Sequence[Response]) -> Texts:
        texts = [row.response for row in rows]
        if not self.model:
            return Texts(texts, np.zeros((len(rows), 0)))
        return Texts(texts, self.model.head.standard(self.pooled(rows))[:, 0].numpy())

    def lessons(self, taught: Taught) -> tuple[Lessons, list[Response]]:
        """With the responses that it numbers."""
        assert self.model
        kept = [(v, w) for v, w in zip(taught.votes, taught.weights, strict=True) if w]
        places: dict[tuple[Prompt, str], int] = {}
        sides = [
            [places.setdefault((v.prompt, s), len(places)) for s in (v.a, v.b)] for v, _ in kept
        ]
        rows = [Response(where="a vote", prompt=prompt, response=text) for prompt, text in places]
        head, styles = self.model.head, torch.tensor([style(row.response) for row in rows])
        logits = head(self.pooled(rows), styles).sum(1) * head.logits_a_point
        weights, summary = np.array([w for _, w in kept]), self.model.run.summary() or {}
        return Lessons(
            [vote for vote, _ in kept],
            np.array(sides),
            weights / weights.sum(),
            self(rows),
            styles.double().numpy(),
            logits.double().numpy(),
            summary["head_penalty"],
        ), rows
