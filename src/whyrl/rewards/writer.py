"""A model that writes one sentence on why a response scored as it did."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from whyrl.engine.chat import Chat
from whyrl.engine.network import Network
from whyrl.engine.packing import Exchange, Ids
from whyrl.engine.sampler import Draw, sample
from whyrl.engine.tokens import Decoding
from whyrl.rewards.consistency import Discriminator
from whyrl.rewards.mix import Score
from whyrl.rewards.terms import Sample

MOST_TOKENS = 32
FEWEST_REPEATS = 5
LENGTH_PENALTY = 0.01
"""For each token, off a sentence's merit: its fit plus its mean log-probability."""

_CUES = {True: "\n\nWhy this is a strong reply:", False: "\n\nWhy this is a weak reply:"}


def asked_why(chat: Chat, exchange: Exchange, strong: bool) -> Ids:
    """What the model reads before it writes a reason."""
    cue = chat.text_ids(_CUES[strong])
    context = chat.model.context
    return exchange.within(context and context - len(cue) - MOST_TOKENS - 1).ids + cue


def write(
    network: Network, chat: Chat, prompts: Sequence[Ids], greedy: bool
) -> list[tuple[str, Draw]]:
    decoding = Decoding(MOST_TOKENS + 1, 2, 0.7, 1 if greedy else 20, stops=chat.stops)
    draws = sample(network, prompts, decoding, seed=0)
    return [(chat.decode(draw.exchange.response).strip(), draw) for draw in draws]


@dataclass(frozen=True)
class Written:
    text: str
    fit: float
    """The discriminator's probability. It is 0 for a sentence that never ended."""

    @property
    def passes(self) -> bool:
        return self.fit > 0.5


class Writer:
    def __init__(self, chat: Chat, network: Callable[[], Network]) -> None:
        self.chat, self._network = chat, cache(network)
        self.discriminator = Discriminator.load(Path(chat.model.source))

    def __call__(
        self, samples: Sequence[Sample], scores: Sequence[Score], tries: int
    ) -> list[Written]:
        """The best of `tries` sentences for each sample. A single try is greedy."""
        typical = float(self.discriminator.centre.sum())
        prompts = [
            asked_why(self.chat, self.chat.exchanges(s.row, [s.response], end=False)[0], strong)
            for s, strong in zip(samples, (score.score > typical for score in scores), strict=True)
            for _ in range(tries)
        ]
        texts, draws = zip(*write(self._network(), self.chat, prompts, tries == 1), strict=True)
        fits = self.discriminator.fits(texts, [s.terms for s in scores for _ in range(tries)])
        written = [Written(t, f * d.ended) for t, f, d in zip(texts, fits, draws, strict=True)]

        def merit(place: int) -> tuple[bool, float]:
            each, logprobs = written[place], draws[place].logprobs
            return each.passes, each.fit + float(logprobs.mean()) - LENGTH_PENALTY * len(logprobs)

        return [
            written[max(range(at, at + tries), key=merit)] for at in range(0, len(draws), tries)
        ]

    def verify(self, samples: Sequence[Sample], scores: Sequence[Score]) -> list[bool]:
        return [each.passes for each in self(samples, scores, tries=1)]


def reason_signs(reasons: Sequence[str]) -> list[dict[str, str]]:
    """An unhealthy sign, if the sentences written for different responses are mostly the same."""
    commonest, count = next(iter(Counter(reasons).most_common(1)), ("", 0))
    if count < max(FEWEST_REPEATS, len(reasons) / 2):
        return []
    sign = f"{count / len(reasons):.0%} of the written reasons are {commonest!r}"
    cause = "the votes' reasons are boilerplate, or the writer has learnt only the commonest"
    return [{"sign": sign, "cause": cause, "try": "more --epochs, or more specific reasons"}]
