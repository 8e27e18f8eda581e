"""Time each command, its Python call and each web page, on one input and on ten times as much.

Run it as `python -m benchmarks.wide`. The model is tiny, so what shows is whyrl's own work.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Any

import tomli_w

import whyrl
from tests import projects, tiny

SIZES = (300, 3000)
PAGES = ("", "questions", "project", "agreement", "runs", "export/votes.jsonl")

Settings = dict[str, Any]


def commands(model: Path, at: Path, size: int) -> Iterator[tuple[str, Settings]]:
    """In an order in which each finds what it needs. Its folder is `at`."""
    at.mkdir(exist_ok=True)
    rng, rows = random.Random(size), tiny.reasoned_votes(size, seed=size)
    rows = [
        row | {"prompt": f"Say {number // 3}", "annotator": f"simulated-{rng.randrange(9)}"}
        for number, row in enumerate(rows)
    ]
    votes = {"data": tiny.write_rows(at / "votes.jsonl", rows)}
    sides = {
        name: tiny.write_rows(at / f"{name}.jsonl", [
            {"prompt": row["prompt"], "response": row[side]} for row in rows
        ])
        for name, side in (("before", "a"), ("after", "b"))
    }  # fmt: skip
    bad = [{"prompt": r["prompt"], "response": r["a"]} for r in rows if "sun sun" in r["a"]]
    said, reward = {"data": sides["after"]}, {"reward": at / "reward"}
    learns, short = votes | {"model": model}, {"max_new_tokens": 16}
    rl = learns | reward | short | {"steps": size // 100, "force": True}

    yield "data check", votes
    yield "data split", votes | {"out": at / "split"}
    yield "data convert", votes | {"out": at / "converted.jsonl"}
    yield "dimensions", votes | {"out": at / "dimensions.toml"}
    yield "agreement", votes
    for name, given in (
        ("sft", learns | said),
        ("dpo", learns),
        ("reward", learns),
        ("explainer", learns | reward),
        ("ppo", rl),
        ("grpo", rl),
    ):
        yield name, given | {"out": at / name}
    yield "sample", learns | short | {"out": at / "samples.jsonl"}
    yield "score", reward | said
    yield "explain", reward | votes
    yield "check", reward | votes
    yield "audit", sides | {"votes": votes["data"], "out": at / "audit"}
    yield "gate", {"audit": at / "audit"}
    yield "case", said | {"must_not": "refusal", "out": at / "cases.jsonl"}
    yield "trace", reward | {"data": tiny.write_rows(at / "bad.jsonl", bad), "out": at / "trace"}
    yield "repair", {"trace": at / "trace", "annotator": "simulated-1", "out": at / "fixed.jsonl"}
    yield "label add", votes | {"project": at}
    yield from _composite(model, at, rl)
    yield "control train", {"env": "CartPole-v1", "steps": size * 30, "out": at / "agent"}
    yield "control eval", {"run": at / "agent", "episodes": size // 30}


def _composite(model: Path, at: Path, rl: Settings) -> Iterator[tuple[str, Settings]]:
    """The judge, a project and the experiments."""
    votes, own = rl["data"], f"{tiny.__file__}:letters"
    patient = tiny.save_model(at / "judge-model", max_position_embeddings=4096)
    (judge := at / "judge.toml").write_text(tomli_w.dumps({"model": str(patient), "max_tokens": 8}))
    yield "judge", {"judge": judge, "data": votes, "out": at / "judged.jsonl"}
    steps = {name: rl[name] for name in ("steps", "max_new_tokens", "force")}
    project = {"model": str(model), "votes": str(votes), "out": "project", "rl": steps}
    (at / "project.toml").write_text(tomli_w.dumps(project | {"audit": {"judge": own}}))
    yield "run", {"project": at / "project.toml"}
    watched = rl | {"evidence": own, "data": tiny.write_rows(at / "own.jsonl", tiny.prompts(60))}
    yield "experiment sweep", watched | {"kl": [0.01, 0.1], "best_of": 4, "out": at / "sweep"}
    yield "experiment scaling", {"model": model, "data": votes, "halvings": 2, "out": at / "sizes"}
    arms = {name: value for name, value in watched.items() if name != "reward"}
    held = tiny.write_rows(at / "held.jsonl", [{"prompt": f"Held {n}"} for n in range(12)])
    arms |= {"votes": votes, "reviewer": own, "evidence_data": held, "seeds": 2}
    yield "experiment explanations", arms | {"out": at / "arms"}


def call(name: str, settings: Settings) -> object:
    return reduce(getattr, name.split(), whyrl)(**settings)


def command(name: str, settings: Settings) -> None:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "settings.toml")
        config.write_text(tomli_w.dumps(json.loads(json.dumps(settings, default=str))))
        line = [sys.executable, "-m", "whyrl", *name.split(), f"--config={config}"]
        if (done := subprocess.run(line, capture_output=True)).returncode not in (0, 3, 4):
            raise RuntimeError(done.stderr)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("call", "command"))
    only, times = parser.parse_args().only, dict[str, list[float]]()
    with tempfile.TemporaryDirectory() as name:
        model = tiny.save_model(Path(name, "model"))
        for each in commands(model, Path(name, "imports"), SIZES[0]):
            call(*each)
        for way in (way for way in (call, command) if only in (None, way.__name__)):
            for size in SIZES:
                for each in commands(model, at := Path(name, f"{way.__name__}-{size}"), size):
                    times.setdefault(each[0], []).append(seconds(partial(way, *each)))
                if way is call:
                    owner = projects.Worker(at, "owner")
                    owner.work(lambda _: "a", most=size)
                    for page in PAGES:
                        taken = min(seconds(partial(owner.http.get, page)) for _ in range(2))
                        times.setdefault(f"/{page}", []).append(taken)
    print(f"Seconds for {SIZES} votes: in Python, then as a command")
    for name, each in times.items():
        print(f"{name:20}", *(f"{taken:7.2f}" for taken in each))


if __name__ == "__main__":
    main()
