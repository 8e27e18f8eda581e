"""Optimisers: AdamW in float32 whatever the model's precision, and L-BFGS for convex fits."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain

import torch
from torch import Tensor, nn

from whyrl.engine.memory import within_memory
from whyrl.errors import WhyrlError
from whyrl.team import ALONE, Team, is_sharded, laid_like, own_part


class Learner:
    """Updates the trainable weights of some modules, by the sum of a team's gradients.

    A bfloat16 weight has a float32 master, in which gradients add up and small steps are not lost.
    """

    def __init__(
        self, modules: Iterable[nn.Module], rate: float, max_grad_norm: float, team: Team = ALONE
    ) -> None:
        self.rate, self.max_grad_norm, self.team = rate, max_grad_norm, team
        everything = nn.ModuleList(modules).named_parameters()
        self.weights = {name: weight for name, weight in everything if weight.requires_grad}
        self.masters: dict[str, Tensor] = dict(self.weights)
        for name, weight in self.weights.items():
            if weight.dtype != torch.float32:
                self.masters[name] = weight.detach().float()
                weight.register_post_accumulate_grad_hook(partial(_move_grad, self.masters[name]))
        self._whole = {name: each for name, each in self.masters.items() if not is_sharded(each)}
        self._sharded = [each for each in self.masters.values() if is_sharded(each)]
        groups = [{"params": each} for each in ([*self._whole.values()], self._sharded) if each]
        self.optimizer = torch.optim.AdamW(groups, rate, weight_decay=0, fused=True)

    def step(self, share_of_rate: float) -> float:
        """Apply the gradients gathered so far, and return their norm before clipping."""
        whole = self._summed_gradients()
        parts = [own_part(each.grad) for each in self._sharded if each.grad is not None]
        norm = math.hypot(_norm(whole), *self.team.gather(partial(_norm, parts)))
        if not math.isfinite(norm):
            raise WhyrlError(
                "The gradient is not finite. Lower --learning-rate, and use a new --out."
            )
        if norm > self.max_grad_norm:
            for gradient in whole + parts:
                gradient.mul_(self.max_grad_norm / norm)
        for group in self.optimizer.param_groups:
            group["lr"] = self.rate * share_of_rate
        within_memory(self.optimizer.step)
        self.discard_gradients()
        self._publish()
        return norm

    def _summed_gradients(self) -> list[Tensor]:
        """Of the weights that every process holds whole. FSDP2 has summed the others."""
        reached = [name for name, master in self._whole.items() if master.grad is not None]
        gradients = []
        for name in dict.fromkeys(chain(*self.team.gather(lambda: reached))):
            master = self._whole[name]
            master.grad = torch.zeros_like(master) if master.grad is None else master.grad
            gradients.append(master.grad)
        self.team.add_up(gradients)
        return gradients

    def discard_gradients(self) -> None:
        self.optimizer.zero_grad()

    def state(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for name, master in self.masters.items():
            parts = {"weight": master.detach(), **self.optimizer.state.get(master, {})}
            state |= {f"{name}:{part}": tensor.contiguous() for part, tensor in parts.items()}
        return state

    @torch.no_grad()
    def restore(self, state: Mapping[str, Tensor]) -> None:
        for key, tensor in state.items():
            name, part = key.split(":")
            master = self.masters[name]
            if part == "weight":
                master.copy_(laid_like(tensor, master))
            else:
                self.optimizer.state[master][part] = laid_like(tensor, master)
        self._publish()

    @torch.no_grad()
    def _publish(self) -> None:
        for name, weight in self.weights.items():
            if self.masters[name] is not weight:
                weight.copy_(self.masters[name])


def _norm(gradients: list[Tensor]) -> float:
    return float(nn.utils.get_total_norm(gradients))


def _move_grad(master: Tensor, weight: Tensor) -> None:
    assert weight.grad is not None
    gradient = weight.grad.float()
    master.grad = gradient.to_dense() if master.grad is None else master.grad.add_(gradient)
    weight.grad = None


def minimise(loss: Callable[[], Tensor], weights: list[Tensor], steps: int, history: int) -> None:
    """Move `weights`, in place, to where `loss()` is least."""
    optimizer = torch.optim.LBFGS(
        weights, max_iter=steps, history_size=history, line_search_fn="strong_wolfe"
    )

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        (value := loss()).backward()
        return value.detach()

    optimizer.step(evaluate)
    optimizer.zero_grad()
