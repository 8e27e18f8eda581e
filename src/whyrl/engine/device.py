"""Where and in what precision models run."""

import ctypes
import os
import platform
from dataclasses import dataclass

import torch

from whyrl.errors import InputError
from whyrl.launch import place
from whyrl.settings.models import ComputeSettings

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass
class Compute:
    device: torch.device
    dtype: torch.dtype
    fixed_budget: int | None = None
    halvings: int = 0
    """How often memory has run out."""

    @property
    def scale(self) -> int:
        """How much larger than on a CPU a piece of work must be to keep the device busy."""
        return 4 if self.device.type == "cuda" else 1

    def token_budget(self, longest: int) -> int:
        """The automatic budget leaves room for a second response beside the longest row."""
        budget = self.fixed_budget or max(1024 * self.scale, longest * 3 // 2)
        return max(1, budget >> self.halvings)


def choose_compute(settings: ComputeSettings) -> Compute:
    device = torch.device(_best_device() if settings.device == "auto" else settings.device)
    if device.type == "cuda" and place()[1] > 1:
        device = _own_gpu(device)
    if not _exists(device):
        raise InputError(f"This machine has no {device} device. Use --device auto.")
    if device.type == "cpu":
        _keep_freed_memory()
    precision = settings.precision
    if precision == "auto":
        precision = "bfloat16" if _native_bfloat16(device) else "float32"
    return Compute(device, getattr(torch, precision), settings.token_budget)


def _own_gpu(given: torch.device) -> torch.device:
    own = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    if given.index is not None or not _exists(own):
        raise InputError(
            "Each process takes a GPU of its own. Start one a GPU, with --device auto."
        )
    torch.cuda.set_device(own)
    return own


def _best_device() -> str:
    return next(name for name in ("cuda", "mps", "cpu") if _exists(torch.device(name)))


def _exists(device: torch.device) -> bool:
    backend = torch.get_device_module(device)
    return bool(backend.is_available() and (device.index or 0) < backend.device_count())


def _native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is several times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def _keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the system, to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
