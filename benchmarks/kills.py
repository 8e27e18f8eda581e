"""Kill each long command at twenty random moments, run it again, and compare what it leaves.

Run it as `OMP_NUM_THREADS=1 python -m benchmarks.kills`. It uses a tiny model.
"""

import json
import multiprocessing
import random
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.wide import call, commands, seconds
from tests import tiny
from whyrl.files import digest

KILLS = 20
TRAINERS = ("sft", "dpo", "reward", "explainer", "ppo", "grpo", "control train")
EXPERIMENTS = ("experiment sweep", "experiment scaling", "experiment explanations")
LONG = (*TRAINERS, "sample", "check", "audit", "trace", "run", *EXPERIMENTS)


def output(name: str, settings: dict[str, object]) -> Path:
    """`check` leaves nothing."""
    if name == "run":
        return Path(str(settings["project"])).with_suffix("")
    return Path(str(settings.get("out", Path(str(settings.get("data"))).with_name("nothing"))))


def outcome(name: str, settings: dict[str, object]) -> str:
    """Its result without the times or the skipped stages, and the weights that it saved."""
    result, saved = call(name, settings), output(name, settings).rglob("*.safetensors")
    timeless = result | {"seconds": 0, "stages": 0} if isinstance(result, dict) else result
    weights = [path for path in saved if path.parent.name == "model"]
    return json.dumps(timeless, default=str) + digest(sorted(weights))


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def main(*only: str) -> None:
    rng, forking = random.Random(0), multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        for name, settings in commands(tiny.save_model(Path(folder, "m")), Path(folder), 200):
            settings |= {"checkpoint_every": 1} if name in TRAINERS else {}
            call(name, settings)
            if name not in (only or LONG):
                continue
            expected = outcome(name, settings)
            remove(output(name, settings))
            length, killed, same = seconds(partial(call, name, settings)), 0, 0
            while killed < KILLS:
                remove(output(name, settings))
                (process := forking.Process(target=call, args=(name, settings))).start()
                process.join(rng.uniform(0, length))
                process.kill()
                process.join()
                killed += process.exitcode != 0
                same += outcome(name, settings) == expected and process.exitcode != 0
            print(f"{name}: the same after {same} of {killed} kills", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
