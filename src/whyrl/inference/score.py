"""`whyrl score`: a reward's scores for responses."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from whyrl.data.reader import read
from whyrl.data.rows import Response, Row
from whyrl.data.tally import Tally
from whyrl.engine.chat import Chat
from whyrl.engine.device import Compute, choose_compute
from whyrl.engine.locate import locate
from whyrl.errors import InputError
from whyrl.rewards.mix import Reward, Score
from whyrl.rewards.scoring import score_texts
from whyrl.rewards.sources import find_reward
from whyrl.settings.inference import ScoreSettings


@dataclass(frozen=True)
class Scoring:
    """A reward, as the settings of `score`, `explain` and `check` describe it."""

    reward: Reward
    compute: Compute
    chat: Chat | None
    overlong: Literal["error", "cut"]

    @classmethod
    def of(cls, settings: ScoreSettings, rows: Sequence[Row]) -> "Scoring":
        compute = choose_compute(settings)
        chat = Chat(locate(settings.model)) if settings.model else None
        return cls(find_reward(settings, rows, compute), compute, chat, settings.overlong)

    def __call__(self, responses: Sequence[tuple[Row, str]], edited: bool = False) -> list[Score]:
        """A response that an edit made too long is cut, since the user cannot shorten it."""
        return score_texts(self.reward, responses, "cut" if edited else self.overlong, self.chat)


def score_responses(settings: ScoreSettings) -> list[dict[str, Any]]:
    rows = read(settings, Response, tally := Tally())
    require_every_row(settings, rows, tally)
    scores = Scoring.of(settings, rows)([(row, row.response) for row in rows])
    return [plain_score(score) for score in scores]


def plain_score(score: Score) -> dict[str, Any]:
    return asdict(score) | ({"score": None, "paid": None} if score.unreadable else {})


def require_every_row(settings: ScoreSettings, rows: Sequence[Row], tally: Tally) -> None:
    if tally.left_out and settings.bad_rows == "error":
        first = tally.left_out[0]
        raise InputError(
            f"{first.where} is a row {first.cause}, so the results would not line up with the "
            "rows. Mend it, or give --bad-rows skip."
        )
    tally.announce(rows)
