"""From what `--reward` names to terms. Finding is quick, so that mistakes show before loading."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from whyrl.data.rows import Row
from whyrl.engine.chat import Chat
from whyrl.engine.device import Compute
from whyrl.engine.locate import loading, locate
from whyrl.engine.network import Network
from whyrl.engine.weights import load_network
from whyrl.errors import InputError
from whyrl.rewards.classifier import ClassifierTerm
from whyrl.rewards.function import FunctionTerm, import_function
from whyrl.rewards.model import HEAD_FILE, Head, LengthTerm, PreferenceTerm
from whyrl.rewards.terms import Reward, Term
from whyrl.runs.folder import Run
from whyrl.settings.base import RewardMixSettings, RewardSource


@dataclass(frozen=True)
class FoundReward:
    fingerprint: Callable[[], str]
    terms: Callable[[Network | None], list[Term]]
    """Loads them, sharing what it can with a frozen network."""
    failed_check: str | None = None


@dataclass(frozen=True)
class RewardMix:
    parts: list[tuple[FoundReward, float]]

    def fingerprint(self) -> str:
        return " + ".join(found.fingerprint() for found, _ in self.parts)

    def require_passed_checks(self) -> None:
        for found, _ in self.parts:
            if found.failed_check:
                raise InputError(f"{found.failed_check} Collect more votes, or give --force.")

    def load(self, beside: Network | None = None) -> Reward:
        return Reward.of([(t, weight) for found, weight in self.parts for t in found.terms(beside)])


def find_rewards(settings: RewardMixSettings, rows: Sequence[Row], compute: Compute) -> RewardMix:
    columns = sorted({name for row in rows for name in row.columns})
    return RewardMix([(_find(s, columns, compute), w) for s, w in settings.weighted_rewards()])


def _find(source: RewardSource, columns: list[str], compute: Compute) -> FoundReward:
    if not callable(source) and (named := re.fullmatch(r"(.+\.py)(?::(\w*))?", str(source))):
        source = import_function(named[1], named[2] or "")
    if callable(source):
        # Only its name identifies it, so that a run can resume once a failing function is mended.
        function = FunctionTerm(source, columns)
        return FoundReward(lambda: function.name, lambda _: [function])
    name, label = str(source), ""
    if not Path(name).expanduser().exists():
        name, _, label = name.partition("#")
    model = locate(name)
    folder = Path(model.source)
    if not (folder / HEAD_FILE).exists():
        classifier = ClassifierTerm(model, label, compute)
        return FoundReward(lambda: f"{model.fingerprint()}#{label}", lambda _: [classifier])

    def terms(beside: Network | None) -> list[Term]:
        with loading(name):
            head = Head.load(folder).to(compute.device)
        network = load_network(model, compute, beside)
        return [PreferenceTerm(network, Chat(model), head), LengthTerm(head)]

    failure = (Run(folder.parent).summary() or {}).get("failed_check")
    return FoundReward(model.fingerprint, terms, failure and f"{name}: {failure}")
