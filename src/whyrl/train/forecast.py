"""`--dry-run`: the memory and time that a run would take, from configs and token counts alone."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from whyrl.engine.decoders import MOST_LANES
from whyrl.engine.device import Compute
from whyrl.engine.locate import Located
from whyrl.engine.logprobs import CHUNK_LOGITS, KEPT_CHUNKS
from whyrl.engine.packing import Exchange
from whyrl.engine.prepack import room_to_prepack
from whyrl.engine.sampler import CACHE_BUDGETS
from whyrl.engine.sizes import Sizes, free_bytes, measure, products_a_second
from whyrl.launch import place
from whyrl.runs.folder import Summary
from whyrl.settings.training import TrainSettings

GB = 1e9
LIBRARIES = 0.7 * GB
LEAN_BUDGET = 512
BEYOND_PRODUCTS = 1.5
"""A step's time over that of its matrix products, as measured on a CPU."""


@dataclass(frozen=True)
class Work:
    """A mean step's tokens, and the models that read them."""

    steps: int
    tokens: float
    """With each prompt counted once."""
    predicted: float
    """Those that have logits."""
    longest: int
    epochs: int = 1
    reference: bool = False
    apart: Located | None = None
    """A reference that is not the starting model."""
    value: bool = False
    rewards: Sequence[tuple[Located, int | None]] = ()
    """Each reward model, and how many top layers differ from the policy's. None if all do."""
    rows: int = 0
    samples: int = 1
    new_tokens: int = 0
    """Sampled in each of the rows."""
    read_apart: float = 0
    """Tokens that are read outside the steps."""

    @classmethod
    def of(cls, batches: Iterable[Iterable[Exchange]]) -> "Work":
        distinct = [set(batch) for batch in batches]
        responses = fmean(sum(len(each.response) for each in batch) for batch in distinct)
        prompts = fmean(sum(map(len, {each.prompt for each in batch})) for batch in distinct)
        longest = max(len(each) for batch in distinct for each in batch)
        return cls(len(distinct), prompts + responses, responses, longest)


@dataclass(frozen=True)
class _Choice:
    model: Located
    compute: Compute
    work: Work
    settings: TrainSettings
    processes: int = field(default_factory=lambda: place()[1])

    @cached_property
    def sizes(self) -> Sizes:
        return measure(self.model, self.settings.train_layers, self.settings.lora_rank)

    def memory(self) -> dict[str, float]:
        """Bytes in one process, at the peak."""
        sizes, work, settings = self.sizes, self.work, self.settings
        each = self.compute.dtype.itemsize
        parts = self.processes if settings.shard else 1
        held = sizes.trained - sizes.trained_in_layers * (1 - 1 / parts)
        # Adam has two numbers a weight, and a weight that is not float32 has a master.
        state = held * (each + 8 + 4 * (each < 4))
        replaced = 0 if settings.lora_rank or work.reference else sizes.trained
        frozen = each * (sizes.weights - replaced)
        gathered = each * sizes.trained_in_layers * bool(work.rows and parts > 1)
        return {
            "policy": state + gathered + frozen * (not work.reference),
            "value": state * work.value,
            "reference": frozen * work.reference
            + (each * _own_weights(work.apart, None) if work.apart else 0),
            "reward": each * sum(_own_weights(*reward) for reward in work.rewards),
            "gradients": 4 * held,
            "activations": max(self._activations(), self._sampling()),
            "libraries": LIBRARIES,
        }

    def peak(self) -> float:
        """While it loads, a process holds the whole model and a whole copy of what trains."""
        sizes, parts = self.sizes, self.memory()
        loading = (
            sizes.weights + sizes.trained * (1 + self.work.value)
        ) * self.compute.dtype.itemsize
        return max(sum(parts.values()), loading + parts["reward"] + LIBRARIES)

    def _activations(self) -> float:
        sizes, work, compute = self.sizes, self.work, self.compute
        tokens = max(work.longest, min(compute.token_budget(work.longest), work.tokens))
        kept = sizes.depth * sizes.activations
        if self.settings.gradient_checkpointing:
            kept = sizes.depth * sizes.width + 2 * sizes.activations
        logits = min(work.predicted * sizes.vocabulary, CHUNK_LOGITS * compute.scale)
        return (tokens * kept + logits * (KEPT_CHUNKS + 1)) * compute.dtype.itemsize

    def _sampling(self) -> float:
        work = self.work
        shelf = work.longest + (min(work.samples, MOST_LANES) - 1) * work.new_tokens
        slots = max(shelf, min(work.tokens, CACHE_BUDGETS * self.compute.token_budget(0)))
        each = self.compute.dtype.itemsize
        prepacked = min(self.sizes.weights * each, room_to_prepack(self.compute))
        return bool(work.rows) * (slots * self.sizes.cache * each + prepacked)

    def seconds(self) -> float:
        sizes, work = self.sizes, self.work
        top, lower = sizes.layer * sizes.depth, sizes.layer * (sizes.layers - sizes.depth)
        learning = (2 if self.settings.lora_rank else 3) + self.settings.gradient_checkpointing
        reads = work.epochs * learning + work.reference
        rewards = sum(_own_weights(*reward) for reward in work.rewards)
        a_token = lower + top * (reads + work.value * work.epochs * learning) + rewards
        a_token += (top + lower) * bool(work.rows)
        logits = work.predicted * reads * sizes.width * sizes.vocabulary
        products = work.steps * (work.tokens * a_token + logits) + work.read_apart * (top + lower)
        seconds = products / products_a_second(self.compute, sizes.width, 512 * self.compute.scale)
        if rows := math.ceil(work.rows / self.processes):
            sampled = work.steps * work.rows * work.new_tokens * sizes.weights
            seconds += sampled / products_a_second(self.compute, sizes.width, rows)
        return BEYOND_PRODUCTS * seconds / self.processes

    def changed(self, changes: Mapping[str, Any]) -> "_Choice":
        return replace(self, settings=self.settings.model_copy(update=changes))


def forecast(settings: TrainSettings, model: Located, compute: Compute, work: Work) -> Summary:
    asked, free = _Choice(model, compute, work, settings), free_bytes(compute.device)
    memory, peak = asked.memory(), asked.peak()
    fits = peak <= free
    others = [] if fits else [(flags, c.peak()) for flags, c in _smaller(asked)]
    fitting = [{"with": flags, "gb": _gb(needed)} for flags, needed in others if needed <= free]
    return {
        "device": f"{compute.device}, {str(compute.dtype).removeprefix('torch.')}",
        "weights": asked.sizes.weights,
        "trained_weights": asked.sizes.trained,
        "memory_gb": {name: _gb(size) for name, size in memory.items() if size},
        "total_gb": _gb(peak),
        "free_gb": _gb(free),
        "fits": "yes" if fits else "no" if fitting else "no: take a smaller model",
        "would_fit": fitting,
        "steps": work.steps,
        "minutes": float(f"{asked.seconds() / 60:.2g}"),
    }


def _smaller(asked: _Choice) -> Iterator[tuple[str, _Choice]]:
    """From what leaves the result as it is, to what changes it most."""
    lean = asked.changed({"gradient_checkpointing": True})
    lean = replace(lean, compute=replace(lean.compute, fixed_budget=LEAN_BUDGET))
    flags = f"--gradient-checkpointing --token-budget {LEAN_BUDGET}"
    yield flags, lean
    for count in (2, 4, 8) if not asked.settings.lora_rank else ():
        sharded = replace(lean.changed({"shard": True}), processes=count)
        yield f"{flags} --shard, under torchrun on {count} such devices", sharded
    adapters = {"train_layers": "all", "lora_rank": 16, "shard": False}
    yield f"{flags} --train-layers all --lora-rank 16", lean.changed(adapters)
    for count in (8, 4, 2, 1):
        if count < asked.sizes.depth:
            yield f"{flags} --train-layers {count}", lean.changed({"train_layers": count})


def _own_weights(model: Located, differing_layers: int | None) -> float:
    sizes = measure(model, "all", None)
    return sizes.weights if differing_layers is None else differing_layers * sizes.layer


def _gb(size: float) -> float:
    return round(size / GB, 2)
