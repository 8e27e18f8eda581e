"""PPO's value model: what the rest of a response will earn, before each of its tokens."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad

from whyrl.engine.chat import Chat
from whyrl.engine.network import Network
from whyrl.engine.packing import Pack
from whyrl.engine.weights import trainable
from whyrl.rewards.head import Head
from whyrl.rewards.mix import Reward
from whyrl.rewards.model import RewardModel
from whyrl.settings.training import PPOSettings


class ValueModel(nn.Module):
    """The reward's paid head on the tokens so far, plus a head of its own that starts at zero.

    The first few tokens' mean would swing far wider than any whole response's. So until a response
    is of typical length, the tokens that are still to come count as average ones.
    """

    def __init__(
        self, network: Network, paid: Head | None = None, mix: Sequence[float] = ()
    ) -> None:
        """`mix` has the weight with which RL receives each of the head's K terms."""
        super().__init__()
        self.network, self.body = network, network.body
        device = network.compute.device
        self.paid, self.mix = paid and paid.to(device), torch.tensor(mix, device=device)
        self.own = nn.Linear(paid.weight.shape[1] if paid else network.width, 1, device=device)
        for parameter in self.own.parameters():
            nn.init.zeros_(parameter)

    def forward(self, pack: Pack) -> Tensor:
        """[N] values."""
        states = self.network.hidden(pack).index_select(0, pack.predictors).float()
        values: Tensor = self.own(layer_norm(states, states.shape[1:])).squeeze(1)
        if self.paid is None:
            return values
        so_far = []
        for own in pack.split(states).values():
            with_prompt = torch.stack([own, own[:1].expand_as(own)][: 1 + self.paid.gated], 1)
            earned = self.paid.content(with_prompt) @ self.mix
            counts = torch.arange(len(earned), device=earned.device)
            so_far.append(
                pad(earned[1:].cumsum(0), (1, 0)) / counts.clamp(min=self.paid.typical_tokens)
            )
        return values + torch.cat(so_far)


def start_value(
    reward: Reward, reference: Network, chat: Chat, settings: PPOSettings
) -> ValueModel:
    """A copy of the first reward run that can read the policy's tokens, or else of the policy."""
    for scorer, _ in reward.scorers:
        if isinstance(scorer, RewardModel) and scorer.chat.reads_like(chat):
            network = trainable(scorer.network, settings.train_layers, settings.lora_rank)
            mix = [t.weight * t.paid for t in reward.terms.values() if t.scorer is scorer]
            head = copy.deepcopy(scorer.head).requires_grad_(True)
            return ValueModel(network, head, mix[: len(head.bias)])
    return ValueModel(trainable(reference, settings.train_layers, settings.lora_rank))
