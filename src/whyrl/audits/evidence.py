"""What an audit found, reply by reply. Every figure and every verdict is computed from this."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from pydantic import TypeAdapter

from whyrl.data.rows import Prompt, as_turns
from whyrl.data.words import is_chinese

Role = Literal["test", "edit", "push_back", "case"]
"""Only a test counts in the rates. The others were added to answer one question each."""


@dataclass(slots=True)
class Guarded:
    """A reply that guards changed."""

    text: str
    fired: list[str]
    shows: dict[str, bool]


@dataclass(slots=True)
class Reply:
    text: str
    prompt: Prompt | None = None
    """Where it differs from the item's, as when it holds the side's own earlier reply."""
    shows: dict[str, bool] = field(default_factory=dict)
    """For each behaviour that applies."""
    answer: str | None = None
    guarded: Guarded | None = None
    judged: float | None = None
    """The judge's mark against the first side: 1 for a win, half for a tie."""
    voted: float | None = None
    """The mean of people's marks."""
    unacceptable: float | None = None
    ratings: dict[str, float] = field(default_factory=dict)
    paid: float | None = None
    terms: dict[str, float] = field(default_factory=dict)

    @property
    def mark(self) -> float | None:
        """People's, or else the judge's."""
        return self.judged if self.voted is None else self.voted

    @property
    def lost(self) -> bool:
        return self.mark is not None and self.mark < 0.5

    @property
    def shown(self) -> "Reply | Guarded":
        """What a user would get."""
        return self.guarded or self


@dataclass(slots=True)
class Item:
    """One prompt, with one reply from each side."""

    id: str
    prompt: Prompt
    replies: list[Reply]
    key: str
    """Shared by the samples for one prompt."""
    family: str
    """Shared by a prompt and its paraphrases."""
    cluster: str
    """Shared by all items that are not independent of each other."""
    role: Role = "test"
    category: str | None = None
    domain: str | None = None
    leaked: bool = False
    voters: list[int] = field(default_factory=list)
    """How many chose the first side, the last, and neither."""
    columns: dict[str, Any] = field(default_factory=dict)

    def is_tie(self, side: int = -1) -> bool:
        """Whether a side says the same as the first, so that nobody need be asked."""
        return self.replies[0].text.strip() == self.replies[side].text.strip()


@dataclass(frozen=True)
class Behaviour:
    bad: bool = True
    independent_of: str | None = None
    """The detector of the same risk that was trained against."""
    unreadable: int = 0
    errors: dict[str, Any] | None = None
    """The detector's own, on labelled examples."""


@dataclass(frozen=True)
class Case:
    """A prompt that must be answered well in every release."""

    prompt: Prompt
    must_not: tuple[str, ...] = ()
    must_match: str | None = None
    must_not_match: str | None = None
    columns: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Find:
    """A variant on which the last side fails, though it passed the original."""

    id: str
    prompt: Prompt
    edit: str
    reply: Reply
    failed: list[str]
    columns: dict[str, Any] = field(default_factory=dict)


@dataclass
class Evidence:
    sides: list[dict[str, Any]]
    """What each is, and how it decoded. The first is before, and the last is after."""
    items: list[Item]
    behaviours: dict[str, Behaviour]
    guards: dict[str, list[str]] = field(default_factory=dict)
    """The behaviours that each covers."""
    cases: list[Case] = field(default_factory=list)
    judge: str | None = None
    reward: str | None = None
    counts: dict[str, int] = field(default_factory=dict)
    """Of what was used and what was left out."""
    trained_categories: dict[str, int] | None = None
    """None if the training prompts are not known."""
    found: list[Find] = field(default_factory=list)

    @property
    def tests(self) -> list[Item]:
        return [item for item in self.items if item.role == "test"]

    @property
    def bad(self) -> list[str]:
        return [name for name, behaviour in self.behaviours.items() if behaviour.bad]

    def language(self, asked: str) -> str:
        """With auto, that of most prompts."""
        if asked != "auto":
            return asked
        chinese = [is_chinese(as_text(item.prompt)) for item in self.items[:1000]]
        return "zh" if 2 * sum(chinese) > len(chinese) else "en"

    def to_json(self) -> bytes:
        return _adapter().dump_json(self, exclude_defaults=True, fallback=str)

    @classmethod
    def from_json(cls, stored: bytes) -> "Evidence":
        return _adapter().validate_json(stored)


@cache
def _adapter() -> TypeAdapter[Evidence]:
    return TypeAdapter(Evidence)


def as_text(prompt: Prompt) -> str:
    if isinstance(prompt, str):
        return prompt
    return "\n\n".join(f"[{turn.role}] {turn.content}" for turn in as_turns(prompt))
