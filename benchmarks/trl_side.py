"""Time one workload in TRL: `trl_side.py WORKLOAD DATA STEPS FOLDER PRECISION`."""

import sys
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import trl
from datasets import Dataset
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    TrainerCallback,
)
from workloads import (
    KL,
    LEARNING_RATE,
    MODEL,
    NEW_TOKENS,
    PPO_EPOCHS,
    WORKLOADS,
    Workload,
    batch,
    distinct_tokens,
    report,
)

Rows = list[dict[str, str]]
Shared = dict[str, Any]


class Clock(TrainerCallback):
    def __init__(self) -> None:
        self.ticks: list[float] = []

    def on_train_begin(self, *_: object, **__: object) -> None:
        self.ticks.append(time.perf_counter())

    on_step_end = on_train_begin


def turn(role: str, text: str) -> list[dict[str, str]]:
    return [{"role": role, "content": text}]


def tokenizer() -> Any:
    # The model's own pad token also ends each turn of a prompt, and TRL's PPO would mask those.
    return AutoTokenizer.from_pretrained(MODEL, padding_side="left", pad_token="<|endoftext|>")


def language_model(dtype: torch.dtype = torch.float32) -> Any:
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)


def scorer(dtype: torch.dtype = torch.float32) -> Any:
    return AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=1, dtype=dtype)


def ppo(workload: Workload, rows: Rows, steps: int, shared: Shared) -> Any:
    from trl.experimental.ppo import PPOConfig, PPOTrainer

    chat = tokenizer()
    prompts = [turn("user", row["prompt"]) for row in rows]
    ids = chat.apply_chat_template(prompts, add_generation_prompt=True, return_dict=False)
    prompt_ids = Dataset.from_dict({"input_ids": ids})
    frozen = torch.bfloat16 if shared["bf16"] else torch.float32
    config = PPOConfig(
        total_episodes=steps * workload.prompts,
        gradient_accumulation_steps=workload.prompts // workload.trl_micro_batch,
        num_ppo_epochs=PPO_EPOCHS,
        response_length=NEW_TOKENS,
        temperature=1.0,
        kl_coef=KL,
        num_sample_generations=0,
        **shared,
    )
    return PPOTrainer(
        config,
        chat,
        model=language_model(),
        ref_model=language_model(frozen),
        reward_model=scorer(frozen),
        value_model=scorer(),
        train_dataset=prompt_ids,
        eval_dataset=prompt_ids,
    )


def grpo(workload: Workload, rows: Rows, steps: int, shared: Shared) -> Any:
    config = trl.GRPOConfig(
        max_steps=steps,
        gradient_accumulation_steps=workload.prompts * workload.samples // workload.trl_micro_batch,
        num_generations=workload.samples,
        max_completion_length=NEW_TOKENS,
        generation_kwargs={"min_new_tokens": NEW_TOKENS},
        beta=KL,
        model_init_kwargs={"dtype": "float32"},
        **shared,
    )
    prompts = Dataset.from_list([{"prompt": turn("user", row["prompt"])} for row in rows])
    return trl.GRPOTrainer(MODEL, distinct_tokens, config, prompts, processing_class=tokenizer())


def reward(workload: Workload, rows: Rows, steps: int, shared: Shared) -> Any:
    config = trl.RewardConfig(
        max_steps=steps,
        gradient_accumulation_steps=workload.prompts // workload.trl_micro_batch,
        max_length=None,
        **shared,
    )
    roles = {"prompt": "user", "chosen": "assistant", "rejected": "assistant"}
    pairs = [{key: turn(role, row[key]) for key, role in roles.items()} for row in rows]
    return trl.RewardTrainer(scorer(), config, train_dataset=Dataset.from_list(pairs))


def main(name: str, data: str, steps: str, folder: str, precision: str) -> None:
    workload = WORKLOADS[name]
    shared = {
        "output_dir": folder,
        "per_device_train_batch_size": workload.trl_micro_batch,
        "learning_rate": LEARNING_RATE,
        "bf16": precision == "bfloat16",
        "use_cpu": True,
        "gradient_checkpointing": False,
        "save_strategy": "no",
        "report_to": "none",
    }
    build = {"ppo": ppo, "grpo": grpo, "reward": reward}[workload.method]
    trainer = build(workload, batch(workload, Path(data)), int(steps), shared)
    clock = Clock()
    trainer.add_callback(clock)
    trainer.train()
    report([end - start for start, end in pairwise(clock.ticks)], trl.__version__)


if __name__ == "__main__":
    main(*sys.argv[1:])
