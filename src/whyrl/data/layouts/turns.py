"""Prompts and replies out of conversations: lists of messages, and transcripts."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from whyrl.data.faults import BadValue, Incomplete
from whyrl.data.layouts.layout import Fields
from whyrl.data.rows import Message, Prompt, as_turns
from whyrl.data.values import is_blank, is_message, listed, text

Turns = tuple[Message, ...]

ROLES = {"system": "system", "developer": "developer", "tool": "tool"}
ROLES |= dict.fromkeys(("user", "human", "prompter"), "user")
ROLES |= dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "model"), "assistant")

_SHAPE = 'Give messages such as {"role": "user", "content": "Hello"}'
_SPEAKER = "(Human|User|Assistant|System): ?"
_TRANSCRIPT = re.compile(r"\s*" + _SPEAKER)
_STEM = re.compile(r".*(?:\S(?=\s)|[。？！，：；])", re.DOTALL)


def messages(value: Any, field: str) -> Turns:
    items = [value] if isinstance(value, Mapping) else listed(value, field)
    return tuple(_message(item, field) for item in items)


def _message(item: Any, field: str) -> Message:
    if not isinstance(item, Mapping):
        raise BadValue(field, item, _SHAPE)
    role = str(item.get("role") or item.get("from")).strip().lower()
    if (
        item.get("tool_calls")
        or item.get("function_call")
        or role in ("function_call", "observation")
    ):
        raise Incomplete("with tool calls")
    content = item.get("content", item.get("value"))
    if role not in ROLES:
        raise BadValue(field, item, f"{_SHAPE}, from the system, the user or the assistant")
    if content is None:
        raise BadValue(field, item, _SHAPE)
    if isinstance(content, list) and all(isinstance(part, Mapping) for part in content):
        if any(part.get("type") != "text" for part in content):
            raise Incomplete("with images or sound")
        content = "".join(text(part.get("text"), field) for part in content)
    return Message(ROLES[role], text(content, field))


def is_conversation(value: object) -> bool:
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], Mapping)


def with_context(fields: Fields, prompt: Prompt) -> Prompt:
    """Move Alpaca's `input`, `system` and `history` out of the fields and into the prompt."""
    if fields.pop("images", None):
        raise Incomplete("with images or sound")
    if isinstance(prompt, str) and isinstance(fields.get("input"), str | int | float):
        prompt = "\n".join(filter(str.strip, (prompt, text(fields.pop("input"), "input"))))
    if not (prompt.strip() if isinstance(prompt, str) else prompt):
        raise Incomplete("with no prompt")
    before: list[Message] = []
    if not is_blank(system := fields.pop("system", None)) and as_turns(prompt)[0].role != "system":
        before.append(Message("system", text(system, "system")))
    if history := fields.pop("history", None):
        for earlier in listed(history, "history"):
            if isinstance(earlier, list | tuple) and len(earlier) == 2:
                texts = (text(each, "history") for each in earlier)
                before += map(Message, ("user", "assistant"), texts)
            else:
                before.append(_message(earlier, "history"))
    return (*before, *as_turns(prompt)) if before else prompt


def prompt_of(fields: Fields) -> Prompt:
    value = fields["prompt"]
    prompt = messages(value, "prompt") if isinstance(value, list | tuple) else text(value, "prompt")
    return with_context(fields, prompt)


def reply(value: object, field: str) -> str:
    """Text, or the one message of an assistant."""
    if isinstance(value, str) or not (is_message(value) or is_conversation(value)):
        return text(value, field)
    before, last = last_reply(messages(value, field))
    if before:
        raise Incomplete("with a reply of several turns")
    return last


def last_reply(turns: Turns) -> tuple[Turns, str]:
    if not turns or turns[-1].role != "assistant":
        raise Incomplete("with no reply at the end")
    return turns[:-1], turns[-1].content


def fork(a: Turns, b: Turns) -> tuple[Turns, str, str]:
    """The turns that two conversations share, and their last replies."""
    (prompt, first), (other, second) = last_reply(a), last_reply(b)
    if prompt != other:
        # The vote was on both whole conversations, so it says nothing sure about any one reply.
        raise Incomplete("with conversations that differ before the last reply")
    return prompt, first, second


def is_transcript(value: object) -> bool:
    return isinstance(value, str) and bool(_TRANSCRIPT.match(value)) and "\nAssistant:" in value


def transcript(value: str) -> Turns:
    """hh-rlhf's form: "Human: ..." and "Assistant: ...", with a blank line or a line between."""
    gap = "\n\n" if "\n\nAssistant:" in value else "\n"
    return spoken(re.split(gap + _SPEAKER, gap + value.lstrip())[1:])


def spoken(parts: Sequence[str]) -> Turns:
    """From a speaker, their words, the next speaker and so on."""
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return tuple(Message(ROLES[speaker.lower()], words) for speaker, words in pairs)


def common_start(a: str, b: str) -> str:
    """Whole words or clauses that both texts start with, leaving something of each."""
    pairs = zip(a.rstrip()[:-1], b.rstrip()[:-1], strict=False)
    stem = _STEM.match(a, 0, sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs)))
    return stem[0] if stem else ""
