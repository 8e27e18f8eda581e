"""The layouts of well-known public datasets: OpenAI's summaries, HelpSteer and Chatbot Arena."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from whyrl.data.faults import BadValue, Incomplete
from whyrl.data.layouts import turns
from whyrl.data.layouts.general import rating
from whyrl.data.layouts.layout import ON_RATINGS, ON_VOTES_BY_SIDE, Fields, Layout
from whyrl.data.rows import Prompt, Rating, Vote
from whyrl.data.values import is_blank, listed, mapping, number, text, yes_or_no

NEITHER_IS_VALID = -100
"""HelpSteer's score for a pair of two bad responses."""

_HELPSTEER_SPEAKER = re.compile(r"\n?<extra_id_1>(User|Assistant)\n")
_ARENA_WINNERS = {"winner_model_a": "a", "winner_model_b": "b", "winner_tie": "tie"}


def _post(fields: Fields) -> Fields:
    """The prompt follows Stiennon et al. 2020 for a Reddit post. The id is the post's."""
    info = mapping(fields.pop("info"), "info")
    title, source = info.get("title") or "", info.get("subreddit") or info.get("site")
    if info.get("post"):
        parts = [f"SUBREDDIT: r/{source}", f"TITLE: {title}", f"POST: {info['post']}"]
    else:
        parts = [title, text(info.get("article"), "article")]
    prompt = "\n\n".join(filter(None, [*parts, "TL;DR:"]))
    return {"category": source, "post_id": info.get("id")} | fields | {"prompt": prompt}


def _summaries(fields: Fields) -> Iterator[Fields]:
    summaries = [
        mapping(each, "summaries") for each in listed(fields.pop("summaries"), "summaries")
    ]
    if len(summaries) != 2:
        raise BadValue("summaries", summaries, "Give two")
    index = None if is_blank(fields["choice"]) else number(fields["choice"], "choice")
    if index not in (0, 1, None):
        raise BadValue("choice", index, "Give 0 or 1, the index of the better summary")
    vote = dict(mapping(fields.pop("extra", None) or {}, "extra")) | _post(fields)
    for side, summary in zip("ab", summaries, strict=True):
        # A note says what the worker took the summary to mean. It is not a reason for the choice.
        vote[side] = text(summary.get("text"), "summaries")
        vote |= {f"model_{side}": summary.get("policy"), f"note_{side}": summary.get("note")}
    yield vote | {"choice": None if index is None else "ab"[int(index)]}


def _rated_summary(fields: Fields) -> Iterator[Fields]:
    summary = mapping(fields.pop("summary"), "summary")
    names = {"response": "text", "ratings": "axes", "reason": "note", "model": "policy"}
    return rating(_post(fields) | {ours: summary.get(theirs) for ours, theirs in names.items()})


def _has_post(fields: Fields) -> bool:
    return isinstance(fields["info"], Mapping) and bool({"post", "article"} & {*fields["info"]})


def _helpsteer_prompt(fields: Fields) -> Prompt:
    prompt = turns.prompt_of(fields)
    if isinstance(prompt, str) and len(parts := _HELPSTEER_SPEAKER.split(prompt)) > 1:
        return turns.spoken(["User", *parts])
    return prompt


def _helpsteer_rating(fields: Fields) -> Iterator[Fields]:
    for row in rating(fields):
        if isinstance(row["prompt"], str):
            row["prompt"] = _helpsteer_prompt(row)
        yield row


def _is_helpsteer(fields: Fields) -> bool:
    return isinstance(fields["ratings"], Mapping) and "verbosity" in fields["ratings"]


def _signed(value: Any, field: str) -> Fields:
    """From -3, where the first response is much better, to 3."""
    if is_blank(value):
        return {"choice": None}
    score = number(value, field)
    if score in (0, NEITHER_IS_VALID):
        return {"choice": "both_bad" if score else "tie"}
    return {"choice": "a" if score < 0 else "b", "strength": abs(score)}


def _is_signed(fields: Fields) -> bool:
    """A sheet of votes with these names may mean 1 for the first response, not for the second."""
    score = fields.get("overall_preference", fields.get("preference_strength"))
    return not isinstance(score, str) or bool(fields.keys() & set(_DETAILS) - {"annotator"})


def _helpsteer_preference(fields: Fields) -> Iterator[Fields]:
    fields["prompt"] = _helpsteer_prompt(fields)
    for side, field in (("a", "response_1"), ("b", "response_2")):
        fields[side] = text(fields.pop(field), field)
    each = listed(fields.pop("individual_preference", None), "individual_preference")
    for person in (dict(mapping(one, "individual_preference")) for one in each):
        vote = _signed(person.pop("score", None), "individual_preference")
        reason = person.pop("reasoning", None)
        sided = {"feedback1": "feedback_a", "feedback2": "feedback_b"}
        yield (
            {sided.get(name, name): value for name, value in person.items()}
            | fields
            | vote
            | {"reason": reason}
        )
    if not each:
        field = "overall_preference" if "overall_preference" in fields else "preference_strength"
        vote = _signed(fields.pop(field), field)
        reason = fields.pop("preference_elaboration", None) or fields.get("preference_statement")
        yield fields | vote | {"reason": reason}


def _battle(fields: Fields) -> Iterator[Fields]:
    sides = [turns.messages(fields.pop(f), f) for f in ("conversation_a", "conversation_b")]
    if not is_blank(fields.get("turn")):
        # MT-Bench stores both turns with a vote on either.
        end = 2 * int(number(fields["turn"], "turn"))
        sides = [side[: end + sum(turn.role == "system" for turn in side)] for side in sides]
    prompt, a, b = turns.fork(*sides)
    yield fields | {"prompt": turns.with_context({}, prompt), "a": a, "b": b}


def _battle_of_lists(fields: Fields) -> Iterator[Fields]:
    """Each of `prompt`, `a` and `b` lists one text a turn, and the winner's column holds 1."""
    asked = [text(each, "prompt") for each in listed(fields["prompt"], "prompt")]
    sides = []
    for side in "ab":
        replies = [text(each, side) for each in listed(fields[side], side)]
        if len(replies) != len(asked):
            raise Incomplete("with no reply at the end")
        pairs = zip(asked, replies, strict=True)
        sides.append(turns.spoken([p for q, r in pairs for p in ("user", q, "assistant", r)]))
    prompt, a, b = turns.fork(*sides)
    won = [
        choice for field, choice in _ARENA_WINNERS.items() if yes_or_no(fields.pop(field), field)
    ]
    if len(won) > 1:
        raise BadValue("winner_model_a", won, "Mark one winner")
    yield fields | {"prompt": prompt, "a": a, "b": b, "choice": won[0] if won else None}


_SIDES = ("prompt", "response_1", "response_2")
_DETAILS = ("annotator", "individual_preference", "preference_statement", "preference_elaboration")
_SUMMARIES, _BATTLE = (
    ("info", "summaries", "choice"),
    ("conversation_a", "conversation_b", "choice"),
)

PUBLISHED = (
    Layout("OpenAI comparisons", Vote, _SUMMARIES, ("annotator", "extra"), _summaries),
    Layout(
        "OpenAI ratings", Rating, ("info", "summary"), ("annotator",), _rated_summary, _has_post
    ),
    Layout("Chatbot Arena", Vote, _BATTLE, (*ON_VOTES_BY_SIDE, "turn"), _battle),
    Layout(
        "Chatbot Arena",
        Vote,
        ("prompt", "a", "b", *_ARENA_WINNERS),
        ON_VOTES_BY_SIDE,
        _battle_of_lists,
    ),
    *(
        Layout(
            "HelpSteer preferences",
            Vote,
            (*_SIDES, score),
            _DETAILS,
            _helpsteer_preference,
            _is_signed,
        )
        for score in ("overall_preference", "preference_strength")
    ),
    Layout("HelpSteer ratings", Rating, Rating.needs, ON_RATINGS, _helpsteer_rating, _is_helpsteer),
)
