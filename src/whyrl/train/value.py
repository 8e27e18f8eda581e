"""PPO's value model: what the rest of a response will earn, before each of its tokens."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad

from whyrl.engine.chat import Chat
from whyrl.engine.network import Network
from whyrl.engine.packing import Pack
from whyrl.engine.weights import trainable
from whyrl.rewards.model import Head, PreferenceTerm
from whyrl.rewards.terms import Reward
from whyrl.settings.training import PPOSettings


class ValueModel(nn.Module):
    """The reward's paid head on the tokens so far, plus a head of its own that starts at zero.

    The first few tokens' mean would swing far wider than any whole response's. So until a response
    is of typical length, the tokens that are still to come count as average ones.
    """

    def __init__(self, network: Network, paid: Head | None = None, weight: float = 1.0) -> None:
        super().__init__()
        self.network, self.body = network, network.body
        self.paid, self.weight = paid, weight
        self.own = nn.Linear(network.width, 1, device=network.compute.device)
        for parameter in self.own.parameters():
            nn.init.zeros_(parameter)

    def forward(self, pack: Pack) -> Tensor:
        """[N] values."""
        states = self.network.hidden(pack).index_select(0, pack.predictors).float()
        values: Tensor = self.own(layer_norm(states, states.shape[1:])).squeeze(1)
        if self.paid is None:
            return values
        so_far = []
        for earned in pack.split(self.paid.preference(states)).values():
            counts = torch.arange(len(earned), device=earned.device).clamp(
                min=self.paid.typical_tokens
            )
            so_far.append(pad(earned[1:].cumsum(0), (1, 0)) / counts)
        return values + self.weight * torch.cat(so_far)


def start_value(
    reward: Reward, reference: Network, chat: Chat, settings: PPOSettings
) -> ValueModel:
    """A copy of the first reward run that can read the policy's tokens, or else of the policy."""
    for term, weight in reward.terms.values():
        if isinstance(term, PreferenceTerm) and term.chat.reads_like(chat):
            network = trainable(term.network, settings.train_layers, settings.lora_rank)
            return ValueModel(network, copy.deepcopy(term.head).requires_grad_(True), weight)
    return ValueModel(trainable(reference, settings.train_layers, settings.lora_rank))
