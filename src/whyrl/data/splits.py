"""Splits and batches. They keep a prompt's rows together and follow from the seed."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from hashlib import sha256
from itertools import chain, count, islice
from typing import TypeVar

from whyrl.data.rows import Row, as_turns, prompt_key
from whyrl.data.values import is_blank
from whyrl.errors import InputError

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


def split_conversations(
    rows: Sequence[Row], share: float, seed: int, by: str | None
) -> tuple[list[Row], list[Row]]:
    """Training and test rows, in the file's order. The sides do not depend on that order."""
    if by and not any(by in row.plain() for row in rows):
        names = sorted({name for row in rows for name in row.plain()})
        raise InputError(f"No row has a column {by!r}, only {names}. Check --by.")
    groups = _conversations(rows, [name for name in (by, "conversation_id") if name])
    sizes = Counter(groups)
    if len(sizes) < 2:
        raise InputError(
            "Every row belongs with the others, so no split can keep them apart. "
            "Add other prompts, or give another --by."
        )
    order = sorted(sizes, key=lambda group: sha256(f"{seed} {group}".encode()).digest())
    test: set[str] = set()
    room = share * len(rows)
    for group in order:
        if sizes[group] < 2 * room and len(test) + 1 < len(sizes):
            test.add(group)
            room -= sizes[group]
    test = test or {min(order, key=sizes.__getitem__)}
    sides: tuple[list[Row], list[Row]] = ([], [])
    for row, group in zip(rows, groups, strict=True):
        sides[group in test].append(row)
    return sides


def _conversations(rows: Sequence[Row], columns: Sequence[str]) -> list[str]:
    """A name for each row's group. A first question, or a value in a column, links rows."""
    parents: dict[str, str] = {}

    def root(link: str) -> str:
        while (parent := parents.setdefault(link, link)) != link:
            parents[link] = link = parents[parent]
        return link

    openings = []
    for row in rows:
        turns = as_turns(row.prompt)
        opening = next((turn for turn in turns if turn.role == "user"), turns[0]).content
        openings.append(f"={prompt_key(opening)}")
        for name in columns:
            if not is_blank(value := row.own.get(name, getattr(row, name, None))):
                first, second = sorted((root(openings[-1]), root(f"{name}={value}")))
                parents[second] = first
    return list(map(root, openings))
