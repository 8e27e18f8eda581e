"""What a model was trained on and against, as far as its run folders say."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from whyrl.data.seen import Seen
from whyrl.files import read_json
from whyrl.runs.folder import CHECKPOINTS, MODEL, TRAINED_ON
from whyrl.runs.manifest import Manifest, functions_in, named_by, reward_parts

POLICY_RUNS = ("sft", "dpo", "ppo", "grpo")


@dataclass
class Lineage:
    prompts: set[str] = field(default_factory=set)
    categories: Counter[str] = field(default_factory=Counter)
    rewards: set[str] = field(default_factory=set)
    """The parts of the fingerprints of all that it was trained against."""
    last_rewards: list[str] = field(default_factory=list)
    """The reward runs of its last RL that are still there."""
    unscored: list[str] = field(default_factory=list)
    """The rest of that reward. An audit runs no code and asks no endpoint that it is not given."""

    def add(self, seen: Seen) -> None:
        self.prompts.update(seen.prompts)
        self.categories.update(seen.categories)


def run_of(path: Path) -> tuple[Path, Manifest] | None:
    """The run that `path` is, or whose model or checkpoint it is."""
    folder = path.expanduser().resolve()
    if folder.parent.name == CHECKPOINTS:
        folder = folder.parent.parent
    elif folder.name == MODEL and not Manifest.find(folder):
        folder = folder.parent
    manifest = Manifest.find(folder)
    return (folder, manifest) if manifest and manifest.command in POLICY_RUNS else None


def trace_back(model: str) -> Lineage:
    lineage, visited = Lineage(), set()
    while (run := run_of(Path(model))) and run[0] not in visited:
        folder, manifest = run
        visited.add(folder)
        if (folder / TRAINED_ON).exists():
            lineage.add(Seen(**read_json(folder / TRAINED_ON)))
        if not lineage.rewards:
            for each in named_by(folder, "reward"):
                is_run = each not in functions_in(manifest) and Manifest.find(Path(each))
                (lineage.last_rewards if is_run else lineage.unscored).append(each)
        lineage.rewards |= reward_parts(manifest.inputs)
        (model,) = named_by(folder, "model")
    return lineage
