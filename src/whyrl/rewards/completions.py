"""A local model's replies, in the form that an endpoint gives them."""

import math
from collections.abc import Sequence

from whyrl.data.rows import Row
from whyrl.endpoints.client import Completion
from whyrl.engine.chat import Chat
from whyrl.engine.network import Network
from whyrl.engine.sampler import sample
from whyrl.engine.tokens import Decoding


def complete(
    network: Network, chat: Chat, rows: Sequence[Row], decoding: Decoding, seed: int | Sequence[int]
) -> list[Completion | None]:
    """None for a prompt that leaves no room for the reply."""
    room = (chat.model.context or math.inf) - decoding.max_new_tokens
    prompts = [chat.prompt(row) for row in rows]
    draws = sample(network, [prompt for prompt in prompts if len(prompt) <= room], decoding, seed)
    replies = (Completion(chat.decode(draw.exchange.response), draw.ended) for draw in draws)
    return [next(replies) if len(prompt) <= room else None for prompt in prompts]
