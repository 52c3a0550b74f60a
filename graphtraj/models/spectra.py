"""The transforms over time that V²-Net and E-V²-Net work in."""

import math
from typing import Literal

import torch
from torch import Tensor

Spectrum = Literal["fft", "haar"]


def spectrum_rows(steps: int, kind: Spectrum) -> int:
    if kind not in ("fft", "haar"):
        raise ValueError(f"spectrum must be 'fft' or 'haar', not {kind!r}")
    return steps if kind == "fft" else (steps + 1) // 2


def to_spectrum(path: Tensor, kind: Spectrum) -> Tensor:
    """[..., T, 2] to [..., rows, 4]: the unnormalised DFT as (Re x, Re y, Im x, Im y), or for an
    even T one Haar level as the x and y of the sums and of the differences."""
    if kind == "fft":
        # MKL refuses an empty batch.
        spectrum = torch.fft.fft(path, dim=-2) if len(path) else torch.complex(path, path)
        return torch.cat([spectrum.real, spectrum.imag], dim=-1)
    even, odd = path[..., ::2, :], path[..., 1::2, :]
    return torch.cat([even + odd, even - odd], dim=-1) / math.sqrt(2)


def from_spectrum(spectrum: Tensor, steps: int, kind: Spectrum) -> Tensor:
    """The inverse, [..., steps, 2]. Of an inverse DFT it keeps the real part."""
    first, second = spectrum.chunk(2, dim=-1)
    if kind == "fft":
        return torch.fft.ifft(torch.complex(first, second), dim=-2).real if len(first) else first
    pairs = torch.stack([first + second, first - second], dim=-2) / math.sqrt(2)
    return pairs.flatten(-3, -2)[..., :steps, :]
