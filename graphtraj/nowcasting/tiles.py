"""Cuts a large grid into overlapping tiles, whose nowcasts fade into one another."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from graphtraj.models.fields import CELL

# All in the networks' pixels.
TILE = 2304
_FADE = 64
_REACH = 128  # of the motion's windows and the network, beyond the rain's own path
_FASTEST = 2.0  # km a minute


class Span(NamedTuple):
    """Along one axis: what a tile reads, what it writes, and the weights of that."""

    read: slice
    written: slice
    weights: Tensor


def spans(size: int, factor: int, minutes: float, pixel_km: float) -> Iterator[Span]:
    """For `size` pixels, `factor` of which make one of `pixel_km`, and leads up to `minutes`."""
    cell, fade = CELL * factor, _FADE * factor // 2
    halo = int(min(_REACH + _FASTEST * minutes / pixel_km, TILE // 3)) // CELL * cell
    count = 1 if size <= TILE * factor else -(-(size - 2 * halo) // (TILE * factor - 2 * halo))
    inner = (halo + (size - 2 * halo) * number // count for number in range(1, count))
    cuts = [-halo, *(cut // cell * cell for cut in inner), size + halo]
    for first, last in pairwise(cuts):
        written = slice(max(first - fade, 0), min(last + fade, size))
        pixels = torch.arange(written.start, written.stop) + 0.5
        depth = torch.minimum(pixels - first, last - pixels)
        weights = (0.5 + depth / (2 * fade)).clamp(0, 1)
        yield Span(slice(max(first - halo, 0), min(last + halo, size)), written, weights)
