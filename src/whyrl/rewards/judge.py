"""A prompted model as a reward: a local one, or one behind an OpenAI-compatible endpoint."""

import hashlib
import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Self, TypeVar

from pydantic import Field, model_validator

from whyrl.console import in_batches
from whyrl.data.rows import Row
from whyrl.endpoints.cache import ReplyCache
from whyrl.endpoints.client import Completion, Endpoint, ModelFile
from whyrl.engine.chat import Chat
from whyrl.engine.device import Compute
from whyrl.engine.locate import locate
from whyrl.engine.network import Network
from whyrl.engine.tokens import Decoding
from whyrl.engine.weights import load_network
from whyrl.rewards.completions import complete
from whyrl.rewards.rubric import HIGHEST, LOWEST, Preference, Rubric
from whyrl.rewards.terms import Marks, Sample
from whyrl.settings.tables import read_model

ASKED_AT_ONCE = 32
"""A failure loses at most so many replies."""

Reading = TypeVar("Reading")


class JudgeFile(ModelFile):
    rubric: dict[str, str] = Field(
        default={"overall": "Is it correct, helpful and to the point?"}, min_length=1
    )
    columns: tuple[str, ...] = ()
    max_tokens: int = Field(default=200, gt=0)

    @model_validator(mode="after")
    def _names_are_free(self) -> Self:
        if any(name.lower() == "reason" for name in self.rubric):
            raise ValueError("a point cannot be called reason")
        return self


class Judge:
    """Each point of the rubric is a term. Their sum runs from -1 to 1."""

    def __init__(self, path: Path, compute: Compute) -> None:
        self.file = file = read_model(path, JudgeFile)
        self.rubric = Rubric(file.rubric, file.columns)
        self.terms = dict.fromkeys(file.rubric, True)
        self._ask: Callable[[Sequence[str]], list[str]]
        if file.endpoint:
            endpoint = Endpoint(file, {"temperature": 0, "max_tokens": file.max_tokens})
            self._ask = partial(_ask_endpoint, endpoint)
            self._speaker = f"{file.endpoint} {file.model} {file.max_tokens}"
        else:
            self._ask = local = _LocalModel(Chat(locate(file.model)), compute, file.max_tokens)
            self._speaker = f"{local.chat.model.fingerprint()} {file.max_tokens}"
        self._cache = ReplyCache(path.expanduser().with_suffix(".cache"), self._speaker)

    def room(self, sample: Sample) -> float:
        return math.inf

    def fingerprint(self) -> dict[str, str]:
        described = f"{self.file.model} {self.rubric}"
        return {"reward": hashlib.sha256(described.encode()).hexdigest()}

    def __call__(self, samples: Sequence[Sample]) -> list[Marks]:
        questions = [self.rubric.ask_grades(sample.row, sample.response) for sample in samples]
        middle, reach = (HIGHEST + LOWEST) / 2, (HIGHEST - LOWEST) / 2 * len(self.terms)
        return [
            Marks(
                {n: (g - middle) / reach for n, g in grades.by_name.items()}, reason=grades.reason
            )
            if grades
            else Marks(dict.fromkeys(self.terms), unreadable=True)
            for grades in self._answers(questions, self.rubric.read_grades)
        ]

    def both_orders(
        self, pairs: Sequence[tuple[Row, str, str]]
    ) -> list[tuple[Preference | None, Preference | None]]:
        """What it prefers as each pair stands, and with its responses changed over."""
        ask = self.rubric.ask_preference
        questions = [each for row, a, b in pairs for each in (ask(row, a, b), ask(row, b, a))]
        answers = self._answers(questions, self.rubric.read_preference)
        return list(zip(answers[::2], answers[1::2], strict=True))

    def yes_or_no(self, question: str, samples: Sequence[Sample]) -> list[bool | None]:
        rubric = Rubric({"question": question}, self.file.columns)
        questions = [rubric.ask_yes_or_no(sample.row, sample.response) for sample in samples]
        return self._answers(questions, rubric.read_yes_or_no)

    def _answers(
        self, questions: list[str], read: Callable[[str], Reading | None]
    ) -> list[Reading | None]:
        """An unreadable reply is not cached, so that it is asked for again next time."""
        replies = self._cache.get(questions)
        missing = [question for question in dict.fromkeys(questions) if question not in replies]
        for batch in in_batches(missing, ASKED_AT_ONCE):
            fresh = dict(zip(batch, self._ask(batch), strict=True))
            self._cache.put(
                {question: reply for question, reply in fresh.items() if read(reply) is not None}
            )
            replies |= fresh
        return [read(replies[question]) for question in questions]


def _ask_endpoint(endpoint: Endpoint, questions: Sequence[str]) -> list[str]:
    return _texts(endpoint([[{"role": "user", "content": question}] for question in questions]))


class _LocalModel:
    def __init__(self, chat: Chat, compute: Compute, max_tokens: int) -> None:
        self.chat, self.compute, self.max_tokens = chat, compute, max_tokens

    @cached_property
    def network(self) -> Network:
        return load_network(self.chat.model, self.compute)

    def __call__(self, questions: Sequence[str]) -> list[str]:
        """A question that is too long for the model has an empty reply."""
        rows = [Row(where="the judge", prompt=question) for question in questions]
        greedy = Decoding(self.max_tokens, top_k=1, stops=self.chat.stops)
        return _texts(complete(self.network, self.chat, rows, greedy, seed=0))


def _texts(replies: Sequence[Completion | None]) -> list[str]:
    return [reply.text if reply else "" for reply in replies]
