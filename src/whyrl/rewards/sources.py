"""From what `--reward` names to terms. No weights are read yet, so mistakes show at once."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from whyrl.data.rows import Row
from whyrl.engine.device import Compute
from whyrl.engine.locate import locate
from whyrl.engine.network import Network
from whyrl.rewards.classifier import ClassifierTerm
from whyrl.rewards.function import FunctionTerm, import_function
from whyrl.rewards.model import HEAD_FILE, LengthTerm, PreferenceTerm
from whyrl.rewards.terms import Reward, Term
from whyrl.settings.models import RewardMixSettings, RewardSource


def find_reward(
    settings: RewardMixSettings,
    rows: Sequence[Row],
    compute: Compute,
    beside: Callable[[], Network | None] = lambda: None,
) -> Reward:
    """When a reward run's weights are read, it shares what it can with the frozen `beside()`."""
    columns = sorted({name for row in rows for name in row.columns})

    def terms(source: RewardSource) -> list[Term]:
        if callable(source):
            return [FunctionTerm(source, columns)]
        name, label = str(source), ""
        if named := re.fullmatch(r"(.+\.py)(?::(\w*))?", name):
            return terms(import_function(named[1], named[2] or ""))
        if not Path(name).expanduser().exists():
            name, _, label = name.partition("#")
        model = locate(name)
        if label or not Path(model.source, HEAD_FILE).exists():
            return [ClassifierTerm(model, label, compute)]
        preference = PreferenceTerm(model, compute, beside)
        return [preference, LengthTerm(preference.head)]

    weighted = settings.weighted_rewards()
    return Reward.of([(term, weight) for source, weight in weighted for term in terms(source)])
