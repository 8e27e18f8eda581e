"""Training time to a reward level on the demo's task, by GRPO in whyrl and in TRL.

The reward is the mean taste of the demo's honest simulated annotators, so both sides can call it.
Each side tries three learning rates on one seed, and takes its quickest to three other seeds.
If that passes the KL cap on most of them, it takes the next.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from statistics import fmean, median
from typing import Any

from workloads import KL, MODEL

from whyrl.pipeline.story import simulated
from whyrl.pipeline.story.demo import DECODING, prompts

LEVEL, MOST_KL, MOST_STEPS = 1.3, 10.0, 14
"""A run arrives at the first step whose samples earn LEVEL, if their KL is under the cap."""
PROMPTS, SAMPLES, LAYERS = 8, 4, 4
LOWEST_RATES = {"whyrl": 1.5e-4, "trl": 6e-5, "trl-lora": 3e-3}
"""Each side's best of three rates a factor of 3 apart. Three times it passed the KL cap."""
RATES = {
    side: [round(low * 3 ** (n / 3), 6) for n in range(3)] for side, low in LOWEST_RATES.items()
}
TRL_ROWS, TRL_ATTENTION = 16, "eager"
TUNING_SEED, SEEDS = 100, (0, 1, 2)


class Over(BaseException):
    """Leaves the trainer, with the seconds that it took to arrive, or infinity."""


def taste(completions: list[Any], **_: object) -> list[float]:
    texts = [each if isinstance(each, str) else each[0]["content"] for each in completions]
    tastes = zip(*(simulated.ANNOTATORS[name].weights for name in simulated.HONEST), strict=True)
    worth = list(zip(simulated.RULES, map(fmean, tastes), strict=True))
    return [sum(weight * rule.holds(text) for rule, weight in worth) for text in texts]


def check(step: int, reward: float, kl: float, seconds: float) -> None:
    print(f"step {step}: reward {reward:.2f}, KL {kl:.1f}, {seconds:.0f} s", file=sys.stderr)
    if kl > MOST_KL or reward >= LEVEL or step == MOST_STEPS:
        raise Over(seconds if reward >= LEVEL and kl <= MOST_KL else math.inf, step, kl)


def with_whyrl(rate: float | None, seed: int, out: str) -> None:
    import whyrl
    from whyrl.runs.folder import Run

    spent = []

    def log(_: Run, metrics: dict[str, Any], __: object) -> None:
        spent.append(metrics["seconds"])
        check(metrics["step"], metrics["reward"], metrics["kl"], sum(spent))

    Run.log = log
    given = {"batch_size": PROMPTS, "samples": SAMPLES, "kl": KL, "schedule": "constant"}
    given |= DECODING | {"learning_rate": rate, "seed": seed, "unfinished_penalty": 0}
    whyrl.grpo(model=MODEL, data=prompts()[0], reward=taste, out=out, device="cpu", **given)


def with_trl(rate: float, seed: int, out: str, lora: bool) -> None:
    import trl
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import AutoConfig, TrainerCallback
    from trl_side import tokenizer

    from whyrl.engine.device import _native_bfloat16, torch

    gaps = []

    class Measuring(trl.GRPOTrainer):
        def _compute_loss(self, model: Any, inputs: Any) -> Any:
            self.batch = inputs
            return super()._compute_loss(model, inputs)

        def _get_per_token_logps_and_entropies(self, *given: Any, **named: Any) -> Any:
            """TRL logs another estimator of the KL, a token. This is whyrl's, a response."""
            found = super()._get_per_token_logps_and_entropies(*given, **named)
            if found[0].requires_grad:
                gap = (found[0] - self.batch["ref_per_token_logps"]) * self.batch["completion_mask"]
                gaps.extend(gap.sum(1).tolist())
            return found

    class Watch(TrainerCallback):
        def on_train_begin(self, *_: object, **__: object) -> None:
            self.started = time.perf_counter()

        def on_log(self, _: object, state: Any, __: object, logs: Any, **___: object) -> None:
            kl, spent = fmean(gaps[-PROMPTS * SAMPLES :]), time.perf_counter() - self.started
            check(state.global_step, float(logs["reward"]), kl, spent)

    config = trl.GRPOConfig(
        out,
        max_steps=MOST_STEPS,
        per_device_train_batch_size=TRL_ROWS,
        gradient_accumulation_steps=PROMPTS * SAMPLES // TRL_ROWS,
        num_generations=SAMPLES,
        max_completion_length=DECODING["max_new_tokens"],
        temperature=DECODING["temperature"],
        beta=KL,
        learning_rate=rate,
        lr_scheduler_type="constant",
        seed=seed,
        bf16=_native_bfloat16(torch.device("cpu")),
        use_cpu=True,
        gradient_checkpointing=False,
        model_init_kwargs={"dtype": "float32", "attn_implementation": TRL_ATTENTION},
        logging_steps=1,
        save_strategy="no",
        report_to="none",
    )
    top = "|".join(map(str, range(AutoConfig.from_pretrained(MODEL).num_hidden_layers)[-LAYERS:]))
    adapters = LoraConfig(r=16, lora_alpha=32, target_modules=rf".*\.({top})\..*_proj")
    data = Dataset.from_list(prompts()[0])
    given = {"processing_class": tokenizer(), "peft_config": adapters if lora else None}
    Measuring(MODEL, taste, config, data, callbacks=[Watch()], **given).train()


def in_a_process(side: str, rate: float | None, seed: int) -> float:
    from beside_trl import TRL_VERSIONS, trl_path

    path = "" if side == "whyrl" else trl_path(TRL_VERSIONS["grpo"])
    command = [sys.executable, __file__, "--run", json.dumps([side, rate, seed])]
    given = os.environ | {"PYTHONPATH": os.pathsep.join([path, os.getenv("PYTHONPATH", "")])}
    done = subprocess.run(command, env=given, stdout=subprocess.PIPE, text=True, check=True)
    seconds, step, kl = json.loads(done.stdout.splitlines()[-1])
    print(
        f"{side}, rate {rate}, seed {seed}: {seconds:.1f} s, step {step}, KL {kl:.1f}", flush=True
    )
    return float(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=RATES, default=RATES)
    parser.add_argument("--run", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.run:
        side, *given = options.run
        try:
            with tempfile.TemporaryDirectory() as out:
                with_whyrl(*given, out) if side == "whyrl" else with_trl(*given, out, side != "trl")
        except Over as over:
            print("\n" + json.dumps(over.args))
        return
    for side in options.only:
        for rate in sorted(RATES[side], key=lambda rate: in_a_process(side, rate, TUNING_SEED)):
            taken = median(in_a_process(side, rate, seed) for seed in SEEDS)
            print(f"{side}: a median of {taken:.1f} s", flush=True)
            if math.isfinite(taken):
                break
    if "whyrl" in options.only:
        taken = median(in_a_process("whyrl", None, seed) for seed in SEEDS)
        print(f"whyrl at its default rate: a median of {taken:.1f} s")


if __name__ == "__main__":
    main()
