"""Holding rows to the length limit, without dropping or cutting any unseen."""

from collections.abc import Sequence

from whyrl.data.rows import Row
from whyrl.data.tally import Tally
from whyrl.engine.chat import Chat
from whyrl.engine.packing import Exchange, Ids
from whyrl.errors import InputError
from whyrl.settings.models import ModelSettings, SamplingSettings


class LengthLimit:
    def __init__(self, chat: Chat, settings: ModelSettings, tally: Tally) -> None:
        context = chat.model.context
        if context and (settings.max_length or 0) > context:
            raise InputError(f"'{chat.model.name}' takes {context:,} tokens. Lower --max-length.")
        self.limit = settings.max_length or context
        self.overlong = settings.overlong
        self.tally = tally

    def fit(self, rows: Sequence[Row], exchanges: list[Exchange]) -> list[Exchange] | None:
        """Exchanges of one prompt, cut if that was asked for, or None if `rows` are left out."""
        longest = max(map(len, exchanges))
        if self.limit is None or longest <= self.limit:
            return exchanges
        room = self.limit - len(exchanges[0].prompt)
        if self.overlong != "cut" or room < 1:
            self.refuse(rows, f"{longest:,} tokens", "Shorten it, or give --overlong skip or cut")
            return None
        cut = [Exchange(each.prompt, each.response[:room]) for each in exchanges]
        if len(set(cut)) < len(cut):
            self.tally.leave_out("with identical responses once cut", rows)
            return None
        self.tally.cut += rows
        return cut

    def refuse(self, rows: Sequence[Row], size: str, cure: str) -> None:
        if self.overlong == "error":
            raise InputError(
                f"{rows[0].where} is {size}, past the limit of {self.limit:,}. {cure}."
            )
        self.tally.leave_out(f"longer than {self.limit:,} tokens", rows)


def fit_prompts(
    rows: Sequence[Row], chat: Chat, settings: SamplingSettings, tally: Tally
) -> list[tuple[Row, Ids]]:
    """The prompts that leave room for the longest response, with their token ids."""
    lengths = LengthLimit(chat, settings, tally)
    fitting = []
    for row in rows:
        ids = chat.prompt(row)
        if lengths.limit is None or len(ids) + settings.max_new_tokens <= lengths.limit:
            fitting.append((row, ids))
        else:
            lengths.refuse(
                [row],
                f"a prompt of {len(ids):,} tokens with {settings.max_new_tokens:,} to come",
                "Shorten it, lower --max-new-tokens, or give --overlong skip",
            )
    return fitting
