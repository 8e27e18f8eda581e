"""Train a reward on real votes, run PPO against it, and measure both on unseen debates."""

import argparse
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from scipy import stats
from workloads import MODEL

import whyrl

NEW_TOKENS = 64
FRESH_SAMPLES = 32
FRESH_SEED = 1


def fresh_scores(model: Path | str, reward: Path, test: Path) -> Any:
    """[prompts, samples, 2]: the paid reward and the whole score."""
    sampling = {"samples": FRESH_SAMPLES, "max_new_tokens": NEW_TOKENS, "seed": FRESH_SEED}
    rows = whyrl.sample(model=model, data=test, **sampling)
    characters, ended = fmean(len(r["response"]) for r in rows), fmean(r["ended"] for r in rows)
    print(
        f"{model}: {characters:.0f} characters, {ended:.0%} ended, such as {rows[0]['response']!r}"
    )
    scores = [(each["paid"], each["score"]) for each in whyrl.score(reward=reward, data=rows)]
    return np.reshape(scores, (-1, FRESH_SAMPLES, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder with debates-*.jsonl.gz")
    parser.add_argument("--out", type=Path, default=Path("runs/debates"))
    options = parser.parse_args()
    train, test = (options.data / f"debates-{part}.jsonl.gz" for part in ("train", "test"))
    reward, policy = options.out / "reward", options.out / "ppo"

    started = time.perf_counter()
    print(whyrl.reward(model=MODEL, data=train, out=reward))
    print(
        f"reward: {time.perf_counter() - started:.0f} s",
        whyrl.check(reward=reward, data=test, edited=0),
    )

    short = {"steps": 15, "max_new_tokens": NEW_TOKENS}
    print(whyrl.ppo(model=MODEL, reward=reward, data=train, out=policy, **short))
    before, after = (fresh_scores(model, reward, test) for model in (MODEL, policy))
    for column, name in enumerate(("paid", "score")):
        gains = (after - before)[..., column]
        for over, values in (("samples", gains.flatten()), ("prompts", gains.mean(1))):
            low, high = stats.ttest_1samp(values, 0).confidence_interval()
            interval = f"95% over {len(values)} {over}: {low:+.2f} to {high:+.2f}"
            print(f"{name} {values.mean():+.2f}, {interval}")


if __name__ == "__main__":
    main()
