"""Prompts, responses and votes."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

UNCATEGORISED = "(none)"


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    role: str
    content: str


Prompt = str | tuple[Message, ...]


def plain_prompt(prompt: Prompt) -> str | list[dict[str, str]]:
    """The prompt as a file holds it."""
    return prompt if isinstance(prompt, str) else [message.model_dump() for message in prompt]


def _tidy_choice(choice: object) -> object:
    return choice.strip().lower().replace(" ", "_") if isinstance(choice, str) else choice


class Row(BaseModel):
    """A prompt, and what any row may carry."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    where: str
    """File and line, for messages."""
    prompt: Prompt = Field(union_mode="left_to_right")
    id: str | int | None = None
    category: str | None = None
    own: dict[str, Any] = {}
    """The user's own columns."""

    @property
    def columns(self) -> dict[str, Any]:
        """What travels with the prompt to reward functions and to sampled rows."""
        known = {"id": self.id, "category": self.category}
        return {name: value for name, value in known.items() if value is not None} | self.own


class Response(Row):
    response: str


class Vote(Row):
    a: str
    b: str
    choice: Annotated[Literal["a", "b", "tie", "both_bad"], BeforeValidator(_tidy_choice)]
    annotator: str | None = None
    dimensions: tuple[str, ...] | None = None
    reason: str | None = None


def categories(rows: Iterable[Row]) -> dict[str, int]:
    """How many rows each category has, commonest first."""
    return dict(Counter(row.category or UNCATEGORISED for row in rows).most_common())
