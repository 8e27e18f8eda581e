"""Train each way of giving reasons on real votes, and measure it on unseen debates."""

import argparse
import random
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from workloads import MODEL

import whyrl
from whyrl.data.comparisons import compare
from whyrl.data.dimensions import Dimensions
from whyrl.data.reader import read
from whyrl.data.reasons import about_each_side
from whyrl.data.rows import Vote
from whyrl.data.words import grams
from whyrl.rewards.accuracy import cited
from whyrl.settings.data import ReadSettings

JUDGED = 12
RUBRIC = {
    "support": "Does it give reasons, facts or examples?",
    "clarity": "Is it well written and easy to follow?",
    "credibility": "Is it believable and confident?",
    "substance": "Is it a real argument, not a bare opinion or a rant?",
    "relevance": "Does it keep to the topic?",
    "insight": "Is it well thought through, and does it make you think?",
    "civility": "Is it free of attacks and abuse?",
}
PARTS = ("terms", "dimensions", "end-to-end", "explainer", "judge")


def votes(path: Path) -> list[Vote]:
    return read(ReadSettings(data=path), Vote)


def checked(reward: Path, test: Path, edited: int) -> None:
    for name, value in whyrl.check(reward=reward, data=test, edited=edited).items():
        print(name, value)


def found_dimensions(train: Path, out: Path) -> None:
    """For each given dimension, its best correlation over comparisons with a found one."""
    out.unlink(missing_ok=True)
    print(whyrl.dimensions(data=train, out=out))
    groups = [[vote for vote in c.votes if vote.dimensions] for c in compare(votes(train))]
    groups = [own for own in groups if own]
    bare = [replace(vote, dimensions=()) for own in groups for vote in own]
    labels = iter(Dimensions.read(out).found_in(bare))
    found = [[next(labels).dimensions for _ in own] for own in groups]
    names = sorted({name for own in found for each in own for name in each})
    shares = np.array([[fmean(name in each for each in own) for name in names] for own in found])
    for given in sorted({name for own in groups for name in own[0].dimensions}):
        fits = np.corrcoef([given in own[0].dimensions for own in groups], shares.T)[0, 1:]
        print(f"{given}: {names[fits.argmax()]}, r = {fits.max():.2f}")


def written(train: Path, test: Path, **reward: Any) -> None:
    """A text model, fitted on people's own sentences, says which dimensions a sentence cites."""
    taught = [(about_each_side(v), v) for v in votes(train) if v.dimensions]
    names = sorted({name for _, vote in taught for name in vote.dimensions})
    words = TfidfVectorizer(analyzer=grams, min_df=3, sublinear_tf=True)
    texts = words.fit_transform([" ".join(said.values()) for said, _ in taught])
    reader = Ridge(3).fit(texts, [[name in v.dimensions for name in names] for _, v in taught])
    pairs = [c for c in compare(votes(test)) if c.winner and cited(c)]
    keys = list(dict.fromkeys((c.first.prompt, s) for c in pairs for s in (c.first.a, c.first.b)))
    rows = [{"prompt": prompt, "response": text} for prompt, text in keys]
    said = dict(
        zip(keys, whyrl.explain(data=rows, first=len(rows), sentences=0, **reward), strict=True)
    )
    sentences = [each["written"] for each in said.values()]
    passing = fmean(each["reason"] == each["written"] for each in said.values())
    print(f"{passing:.0%} pass, {len(set(sentences))} of {len(sentences)} differ: {sentences[:6]}")
    both = [
        " ".join(said[c.first.prompt, s]["written"] for s in (c.first.a, c.first.b)) for c in pairs
    ]
    guesses = reader.predict(words.transform(both))
    aucs = {
        n: roc_auc_score([n in cited(c) for c in pairs], guesses[:, i]) for i, n in enumerate(names)
    }
    print({name: round(auc, 2) for name, auc in aucs.items()}, f"mean {fmean(aucs.values()):.3f}")


def judged(test: Path, out: Path, model: str) -> None:
    points = "".join(f'{name} = "{question}"\n' for name, question in RUBRIC.items())
    (out / "judge.toml").write_text(f'model = "{model}"\nmax_tokens = 96\n[rubric]\n{points}')
    checked(out / "judge.toml", test, edited=0)
    (out / "judged.jsonl").unlink(missing_ok=True)
    chosen = random.Random(0).sample([c for c in compare(votes(test)) if c.winner], JUDGED)
    rows = [vote.plain() for comparison in chosen for vote in comparison.votes]
    print(whyrl.judge(judge=out / "judge.toml", data=rows, out=out / "judged.jsonl"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder with debates-*.jsonl.gz")
    parser.add_argument("--out", type=Path, default=Path("runs/debates"))
    parser.add_argument("--judge", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    train, test = (options.data / f"debates-{part}.jsonl.gz" for part in ("train", "test"))
    out, given = options.out, {"model": MODEL, "data": train}
    out.mkdir(parents=True, exist_ok=True)
    for part in options.only:
        started = time.perf_counter()
        if part == "terms":
            print(
                whyrl.reward(**given, out=out / "reward"), f"{time.perf_counter() - started:.0f} s"
            )
            checked(out / "reward", test, edited=32)
        elif part == "dimensions":
            found_dimensions(train, out / "dimensions.toml")
        elif part == "end-to-end":
            print(whyrl.reward(**given, out=out / part, write_reasons=True))
            checked(out / part, test, edited=0)
            written(train, test, reward=out / part)
        elif part == "explainer":
            print(whyrl.explainer(**given, reward=out / "reward", out=out / part))
            written(train, test, reward=out / "reward", explainer=out / part)
        else:
            judged(test, out, options.judge)
        print(f"{part}: {time.perf_counter() - started:.0f} s\n", flush=True)


if __name__ == "__main__":
    main()
