"""Validation splits and batches. Both keep a prompt's rows together and follow from the seed."""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain, count, islice
from typing import TypeVar

MAX_VALIDATION_PROMPTS = 500

Item = TypeVar("Item")


def shuffled_groups(
    items: Sequence[Item], prompt: Callable[[Item], Hashable], rng: random.Random
) -> list[list[Item]]:
    """The items of each prompt, with prompts and items in random order."""
    by_prompt = defaultdict(list)
    for item in rng.sample(items, len(items)):
        by_prompt[prompt(item)].append(item)
    return rng.sample(list(by_prompt.values()), len(by_prompt))


def hold_out(
    items: Sequence[Item], prompt: Callable[[Item], Hashable], share: float, seed: int
) -> tuple[list[Item], list[Item]]:
    """Training and validation items, with no prompt on both sides."""
    groups = shuffled_groups(items, prompt, random.Random(seed))
    held = min(round(share * len(groups)), len(groups) - 1, MAX_VALIDATION_PROMPTS)
    return list(chain(*groups[held:])), list(chain(*groups[:held]))


def batches(
    items: Sequence[Item], prompt: Callable[[Item], Hashable], size: int, seed: int
) -> Iterator[list[Item]]:
    """Epoch after epoch of batches. A prompt's items go side by side, to be computed together."""
    for epoch in count():
        rng = random.Random(f"{seed} {epoch}")
        order = list(chain(*shuffled_groups(items, prompt, rng)))
        cut = [order[start : start + size] for start in range(0, len(order), size)]
        yield from rng.sample(cut, len(cut))


def nth_batch(items: Sequence[Item], size: int, number: int, seed: int) -> list[Item]:
    """Batch `number`, from 1, of a stream that gives every item once before it repeats any."""
    first, offset = divmod((number - 1) * size, len(items))
    epochs = (random.Random(f"{seed} {epoch}").sample(items, len(items)) for epoch in count(first))
    return list(islice(chain.from_iterable(epochs), offset, offset + size))
