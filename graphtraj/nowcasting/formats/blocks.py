"""Keeps the frames that were unpacked last, within a bound for all files together."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from graphtraj.nowcasting.records import Grid

Block = tuple[np.ndarray, Grid]

_MOST_BLOCKS, _MOST_BYTES = 32, 1 << 25  # beside the newest
_kept: WeakKeyDictionary[Any, dict[tuple[int, ...], Block]] = WeakKeyDictionary()


def kept_block(unpack: Callable[..., Block], *place: int) -> Block:
    """`unpack(*place)`, which is kept until others need the room or `unpack` is gone."""
    if (block := _kept.get(unpack, {}).get(place)) is None:
        sizes = [values.nbytes for blocks in _kept.values() for values, _ in blocks.values()]
        if len(sizes) > _MOST_BLOCKS or sum(sizes) > _MOST_BYTES:
            _kept.clear()
        block = unpack(*place)
        _kept.setdefault(unpack, {})[place] = block
    return block


def read_ahead(read: Callable[[], Block]) -> tuple[Callable[[], Block], Grid]:
    """Reads a frame for its grid. Also gives a `read` that has nothing to do while it is kept."""
    rain, grid = kept_block(read)
    if rain.nbytes > _MOST_BYTES:
        del _kept[read]
    return lambda: _kept.get(read, {}).get(()) or read(), grid
