"""Rows in the layouts that other trainers read."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from whyrl.data.columns import BESIDE_PROMPT_ARE_OWN
from whyrl.data.faults import Incomplete
from whyrl.data.rows import Message, Rating, Response, Row, Vote, as_turns, plain_prompt
from whyrl.data.tally import Tally
from whyrl.errors import InputError

Record = dict[str, Any]

_PARTS_OF_A_ROW = BESIDE_PROMPT_ARE_OWN | {"messages", "conversations", "instruction", "question"}
_SHAREGPT_ROLES = {"user": "human", "assistant": "gpt"}


def export(rows: Sequence[Row], layout: str, tally: Tally) -> Iterator[Record]:
    """What a layout cannot hold goes into the tally."""
    if layout == "whyrl":
        yield from (row.plain() for row in rows)
        return
    # Arrow, which they load with, needs one type in a column.
    as_chat = layout == "trl-chat" or any(not isinstance(row.prompt, str) for row in rows)
    writers: dict[str, Callable[[Row], Record]] = {"alpaca": _alpaca, "sharegpt": _sharegpt}
    write = writers.get(layout, _trl_chat if as_chat else _trl)
    for row in rows:
        winner_first = row.swapped() if isinstance(row, Vote) and row.choice == "b" else row
        try:
            yield _with_columns(winner_first, write)
        except Incomplete as cause:
            tally.leave_out(str(cause), [row])


def llamafactory_entry(file_name: str, layout: str, kind: type[Row]) -> Record:
    """What dataset_info.json must say for LLaMA-Factory to read an exported file."""
    if layout == "sharegpt":
        columns = {"messages": "conversations"}
    else:
        columns = {"prompt": "instruction", "query": "input", "system": "system"}
        columns |= {"history": "history"} | ({} if kind is Vote else {"response": "output"})
    columns |= {"chosen": "chosen", "rejected": "rejected"} if kind is Vote else {}
    columns |= {"kto_tag": "label"} if kind is Rating else {}
    entry = {"file_name": file_name, "formatting": layout, "ranking": kind is Vote}
    return entry | {"columns": columns}


def _with_columns(row: Row, write: Callable[[Row], Record]) -> Record:
    record = write(row)
    if isinstance(row, Rating):
        if row.ratings not in ({"label": 0}, {"label": 1}):
            raise InputError(f"{row.where} holds ratings, which only --layout whyrl can hold.")
        record["label"] = bool(row.ratings["label"])
    rest = {name: value for name, value in row.plain().items() if name not in row.needs}
    claimed = record.keys() if "prompt" in record else record.keys() | _PARTS_OF_A_ROW
    return record | {f"original_{n}" if n in claimed else n: value for n, value in rest.items()}


def _replies(row: Row, single: str) -> dict[str, str]:
    if isinstance(row, Vote):
        if row.choice != "a":
            raise Incomplete("with no winner, which this layout cannot hold")
        return {"chosen": row.a, "rejected": row.b}
    return {single: row.response} if isinstance(row, Response) else {}


def _trl(row: Row) -> Record:
    return {"prompt": row.prompt} | _replies(row, "completion")


def _trl_chat(row: Row) -> Record:
    replies = _replies(row, "completion")
    turns = {name: (Message("assistant", text),) for name, text in replies.items()}
    return {name: plain_prompt(t) for name, t in ({"prompt": as_turns(row.prompt)} | turns).items()}


def _alternating(row: Row) -> tuple[list[Message], list[Message]]:
    """A system message or none, and turns from the user's first to the user's last."""
    turns = list(as_turns(row.prompt))
    system = turns[: turns[0].role == "system"]
    spoken = turns[len(system) :]
    if [turn.role for turn in spoken] != ["user", "assistant"] * (len(spoken) // 2) + ["user"]:
        raise Incomplete("with turns that do not alternate, which this layout cannot hold")
    return system, spoken


def _alpaca(row: Row) -> Record:
    system, spoken = _alternating(row)
    *earlier, last = (turn.content for turn in spoken)
    history = [list(pair) for pair in zip(earlier[::2], earlier[1::2], strict=True)]
    context = {"system": system[0].content if system else "", "history": history}
    return {"instruction": last, "input": ""} | _replies(row, "output") | context


def _sharegpt(row: Row) -> Record:
    def message(role: str, content: str) -> Record:
        return {"from": _SHAREGPT_ROLES.get(role, role), "value": content}

    system, spoken = _alternating(row)
    replies = {name: message("assistant", text) for name, text in _replies(row, "last").items()}
    last = [replies.pop("last")] if "last" in replies else []
    return {"conversations": [message(*turn) for turn in system + spoken] + last} | replies
