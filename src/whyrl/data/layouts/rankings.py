"""Several replies in order, as a vote on each pair of them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from whyrl.data.faults import BadRecord, BadValue, Incomplete
from whyrl.data.layouts.layout import CONTEXT, ON_RATINGS, Fields, Layout
from whyrl.data.layouts.turns import prompt_of, reply
from whyrl.data.rows import Vote
from whyrl.data.values import is_blank, listed, number, structured

MOST_REPLIES = 64

_TEXTS = ("response", "answer", "text", "content", "completion")
_MERITS = {"rank": -1, "score": 1, "overall_score": 1, "reward": 1}


def _votes(
    fields: Fields, replies: Sequence[str], merits: Sequence[float], models: Sequence[object] = ()
) -> Iterator[Fields]:
    """The replies keep the file's order. Equal merit is a tie."""
    if len(replies) < 2:
        raise Incomplete("with one response only")
    if len(replies) > MOST_REPLIES:
        raise BadRecord(f"ranks {len(replies):,} replies. The limit is {MOST_REPLIES}.")
    fields["prompt"] = prompt_of(fields)
    for i, j in combinations(range(len(replies)), 2):
        choice = "tie" if merits[i] == merits[j] else "a" if merits[i] > merits[j] else "b"
        vote = fields | {"a": replies[i], "b": replies[j], "choice": choice}
        if models:
            vote |= {"model_a": models[i], "model_b": models[j]}
        if len(replies) > 2 and not is_blank(fields.get("id")):
            vote["id"] = f"{fields['id']}:{i + 1}-{j + 1}"
        yield vote


def _best_first(fields: Fields) -> Iterator[Fields]:
    field = "ranking" if "ranking" in fields else "output"
    items = listed(fields.pop(field), field)
    if items and all(isinstance(item, int | float) for item in items):
        cure = (
            "Numbers could be ranks or an order. If each is its reply's rank, give --column "
            "ranks=ranking. Otherwise list the replies themselves, best first"
        )
        raise BadValue(field, items, cure)
    return _votes(fields, [reply(item, field) for item in items], range(0, -len(items), -1))


def _is_ranked(fields: Fields) -> bool:
    return isinstance(structured(fields["ranking"], "ranking"), list)


def _is_a_list(fields: Fields) -> bool:
    items = fields["output"]
    return isinstance(items, list) and all(isinstance(i, str) for i in items)


def _numbered(fields: Fields) -> Iterator[Fields]:
    field, sign = ("ranks", -1) if "ranks" in fields else ("scores", 1)
    replies, numbers = (
        listed(fields.pop("responses"), "responses"),
        listed(fields.pop(field), field),
    )
    if len(numbers) != len(replies):
        raise BadValue(field, numbers, f"Give one for each of the {len(replies)} replies")
    merits = [sign * number(each, field) for each in numbers]
    return _votes(fields, [reply(each, "responses") for each in replies], merits)


def _keys(fields: Fields) -> tuple[str, str] | None:
    """Where each reply of a list of mappings has its text and its rank or score."""
    items = fields["responses"]
    if not (isinstance(items, list) and items and all(isinstance(i, Mapping) for i in items)):
        return None
    found = ((text, merit) for text in _TEXTS for merit in _MERITS)
    return next((keys for keys in found if all(key in items[0] for key in keys)), None)


def _described(fields: Fields) -> Iterator[Fields]:
    text, merit = _keys(fields) or ("", "")
    items = fields.pop("responses")
    replies = [reply(item.get(text), "responses") for item in items]
    merits = [_MERITS[merit] * number(item.get(merit), "responses") for item in items]
    return _votes(fields, replies, merits, [item.get("model") for item in items])


_TAKES, _SEVERAL = (*CONTEXT, *ON_RATINGS), ("prompt", "responses")

RANKINGS = (
    Layout("ranking", Vote, (*_SEVERAL, "ranks"), _TAKES, _numbered),
    Layout("ranking", Vote, (*_SEVERAL, "scores"), _TAKES, _numbered),
    Layout("ranking", Vote, _SEVERAL, _TAKES, _described, lambda fields: bool(_keys(fields))),
    Layout("ranking", Vote, ("prompt", "ranking"), _TAKES, _best_first, _is_ranked),
    Layout("ranking", Vote, ("prompt", "output"), _TAKES, _best_first, _is_a_list),
)
