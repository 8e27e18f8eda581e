"""What a file's rows hold, and what in them may mislead training."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from whyrl.data.comparisons import compare, longer_wins, pair_key
from whyrl.data.rows import Prompt, Rating, Response, Row, Vote, categories, prompt_key


def describe(rows: Sequence[Row]) -> dict[str, Any]:
    """The rows are of one kind."""
    votes = [row for row in rows if isinstance(row, Vote)]
    responses = [row for row in rows if isinstance(row, Response)]
    prompts = {prompt_key(row.prompt) for row in rows}
    replies = [len(row.response) for row in responses]
    replies += [len(side) for vote in votes for side in (vote.a, vote.b)]
    found = {
        "prompts": len(prompts),
        "categories": categories(rows),
        "own_columns": list(dict.fromkeys(name for row in rows for name in row.own)),
        "prompt_characters": _spread(map(_characters, prompts)),
    }
    if replies:
        found |= {"response_characters": _spread(replies), "empty_responses": replies.count(0)}
    if votes:
        return found | _votes(votes)
    if not responses:
        return found | {"duplicates": len(rows) - len(prompts)}
    keys = {(prompt_key(r.prompt), r.response, getattr(r, "annotator", None)) for r in responses}
    ratings = [row for row in rows if isinstance(row, Rating)]
    return found | {"duplicates": len(rows) - len(keys)} | (_ratings(ratings) if ratings else {})


def _characters(prompt: Prompt) -> int:
    return len(prompt) if isinstance(prompt, str) else sum(len(turn.content) for turn in prompt)


def _votes(votes: Sequence[Vote]) -> dict[str, Any]:
    pairs = compare(votes, by_id=False)
    comparisons = [c for pair in pairs for c in (compare(pair.votes) if pair.votes[1:] else [pair])]
    choices = Counter(vote.choice for vote in votes)
    decided = choices["a"] + choices["b"]
    repeated = (pair.votes for pair in pairs if len(pair.votes) > 1)
    return {
        "choices": {choice: choices[choice] for choice in ("a", "b", "tie", "both_bad")},
        "comparisons": len(comparisons),
        "pairs": len(pairs),
        "annotators": _annotators(votes),
        "reasons": sum(vote.reason is not None for vote in votes),
        "dimensions": dict(Counter(d for vote in votes for d in vote.dimensions).most_common()),
        "duplicates": sum(len(same) - len(set(map(_verdict, same))) for same in repeated),
        "identical": sum(pair.first.a == pair.first.b for pair in pairs),
        "contradictory": sum(
            bool(pair.for_a and pair.for_b) for pair in pairs if pair.first.a != pair.first.b
        ),
        "longer_wins": longer_wins(comparisons),
        "first_wins": choices["a"] / decided if decided else None,
    }


def _verdict(vote: Vote) -> tuple[object, ...]:
    """Who chose what and why, whichever side it was on."""
    winner = (getattr(vote, vote.choice),) if vote.choice in ("a", "b") else vote.choice
    return vote.annotator, winner, vote.reason


def _ratings(rows: Sequence[Rating]) -> dict[str, Any]:
    axes = dict.fromkeys(axis for row in rows for axis in row.ratings)
    spreads = {axis: _spread(r.ratings[axis] for r in rows if axis in r.ratings) for axis in axes}
    return {"annotators": _annotators(rows), "ratings": spreads}


def _annotators(rows: Iterable[Vote | Rating]) -> int:
    return len({row.annotator for row in rows} - {None})


def _spread(values: Iterable[float]) -> dict[str, float]:
    ordered = sorted(values)
    shares = {"min": 0, "median": 0.5, "p95": 0.95, "max": 1}
    return {name: ordered[round(share * (len(ordered) - 1))] for name, share in shares.items()}


def overlap(rows: Sequence[Row], others: Sequence[Row]) -> dict[str, Any]:
    """How much of `rows` is also in `others`."""
    theirs = {prompt_key(row.prompt) for row in others}
    shared = [row for row in rows if prompt_key(row.prompt) in theirs]
    their_pairs = {pair_key(row) for row in others if isinstance(row, Vote)}
    our_pairs = {pair_key(row) for row in shared if isinstance(row, Vote)}
    return {
        "prompts": len({prompt_key(row.prompt) for row in shared}),
        "rows": len(shared),
        "pairs": len(our_pairs & their_pairs) if their_pairs else None,
        "first": shared[0].where if shared else None,
    }
