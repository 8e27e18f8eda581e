"""Trained layers whose weights, gradients and optimiser state are divided by FSDP2.

Each pass through such a layer exchanges weights, so every process must make the same passes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from whyrl.engine.memory import within_memory
from whyrl.errors import OutOfMemoryError
from whyrl.team import Team

Result = TypeVar("Result")


class Shards:
    def __init__(self, layers: Sequence[nn.Module], team: Team, device: torch.device) -> None:
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

        self.team, self._made, self._to_skip = team, 0, 0
        mesh = init_device_mesh(device.type, (team.size,))
        exact = MixedPrecisionPolicy(reduce_dtype=torch.float32)
        self.layers: list[Any] = [
            fully_shard(layer, mesh=mesh, reshard_after_forward=True, mp_policy=exact)
            for layer in layers
        ]
        for layer in self.layers:
            # Losses are already divided by the whole update's count.
            layer.set_gradient_divide_factor(1)
            layer.set_force_sum_reduction_for_comms(True)
            # Otherwise a layer that has never run could not be reset when memory runs out.
            layer._get_fsdp_state()._lazy_init()
            layer.set_custom_all_gather(_Collective(distributed.all_gather_single, self._is_due))
            layer.set_custom_reduce_scatter(
                _Collective(distributed.reduce_scatter_single, self._is_due)
            )

    def in_step(
        self, passes: Sequence[Callable[[], Result]], idle: Callable[[], None]
    ) -> list[Result]:
        """Make these passes, and then `idle` ones until every process has made as many.

        When a pass runs out of memory, the others are waiting inside theirs. An idle pass then
        takes its place, leaving out the exchanges that it had already made.
        """
        rounds = max(self.team.gather(lambda: len(passes)))
        results, failure = [], None
        try:
            for each in passes:
                self._made = 0
                results.append(each())
        except OutOfMemoryError as error:
            failure, self._to_skip = error, self._made
            for layer in self.layers:
                layer.reset_iter_state()
        try:
            for _ in range(rounds - len(results)):
                idle()
        except OutOfMemoryError as error:
            # The others cannot be told, since they are waiting in an exchange. torchrun ends them.
            raise SystemExit(f"error in process {self.team.rank}: {error}") from None
        if failure:
            raise failure
        return results

    def _is_due(self) -> bool:
        self._made += 1
        due, self._to_skip = not self._to_skip, max(0, self._to_skip - 1)
        return due

    @contextmanager
    def gathered(self) -> Iterator[None]:
        """With whole weights, each process can make as many forward passes as it needs."""
        for layer in self.layers:
            layer.set_reshard_after_forward(False)
            within_memory(layer.unshard)
        try:
            yield
        finally:
            for layer in self.layers:
                layer.set_reshard_after_forward(True)
                layer.reshard()


class _Collective:
    """One of FSDP2's exchanges, made only when it is due."""

    def __init__(self, exchange: Callable[..., object], is_due: Callable[[], bool]) -> None:
        self.exchange, self.is_due = exchange, is_due

    def allocate(self, size: Sequence[int], **like: Any) -> Tensor:
        return torch.empty(*size, **like)

    def __call__(self, output_tensor: Tensor, input_tensor: Tensor, **options: object) -> object:
        if self.is_due():
            return self.exchange(output_tensor, input_tensor, **options)
        output_tensor.zero_()
        return None
