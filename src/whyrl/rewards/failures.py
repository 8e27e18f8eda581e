"""The record of the checks that a reward failed, which keeps RL from using it."""

import hashlib
from pathlib import Path

from huggingface_hub import constants

from whyrl.files import read_json, write_json
from whyrl.rewards.mix import Reward
from whyrl.rewards.model import RewardModel
from whyrl.rewards.sources import reward_runs
from whyrl.settings.models import PaymentSettings

FILE = "failed-checks.json"


def as_trained(reward: Reward) -> RewardModel | None:
    """The reward run, if the reward is that run alone and unadjusted."""
    (scorer, weight), *more = reward.scorers
    alone = weight == 1 and not more and _payment(reward.payment) == _payment(PaymentSettings())
    return scorer if alone and isinstance(scorer, RewardModel) else None


def record_failure(reward: Reward, votes: str, failure: str) -> None:
    """`votes` is their fingerprint."""
    path = _record(reward)
    new = {votes: f"{failure} If those are at fault, delete {path}."}
    write_json(path, read_json(path, if_missing={}) | new)


def known_failure(reward: Reward) -> str | None:
    """Why a check found this reward, or a reward run in it, unfit for RL, if one did."""
    failures: list[str] = [*read_json(_record(reward), if_missing={}).values()]
    for model in reward_runs(reward):
        own = (model.run.summary() or {}).get("failed_check")
        failures += filter(None, [own, *read_json(model.run.folder / FILE, if_missing={}).values()])
    return failures[0] if failures else None


def _record(reward: Reward) -> Path:
    """Any other reward than a run has no folder, so it is known by its contents."""
    if (model := as_trained(reward)) and model.run.summary():
        return model.run.folder / FILE
    described = reward.fingerprint(), [w for _, w in reward.scorers], _payment(reward.payment)
    name = hashlib.sha256(ascii(described).encode()).hexdigest()[:16]
    return Path(constants.HF_ASSETS_CACHE, "whyrl", f"{name}-{FILE}")


def _payment(settings: PaymentSettings) -> dict[str, object]:
    return settings.model_dump(include=PaymentSettings.model_fields.keys() - {"config"})
