"""Tells frames that a radar failed to fill from frames without rain."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np

from graphtraj.nowcasting.records import WET

_TOO_MUCH_TO_VANISH = 100  # wet pixels, for one frame; ten times as many for each further one
_FEWEST_OTHERS = 3


def census(frame: np.ndarray) -> tuple[bool, bool, int]:
    """Whether a frame has coverage, whether it has any rain, and its wet pixels."""
    wet = int(np.count_nonzero(frame > WET))
    return bool(np.isfinite(frame).any()), bool(wet or (frame > 0).any()), wet


def outages(censuses: Iterable[tuple[bool, bool, int]]) -> tuple[np.ndarray, np.ndarray]:
    """Which frames have no coverage, and which are blank between frames with much rain."""
    is_covered, has_rain, wet = np.array(list(censuses)).T
    present, is_blank = np.flatnonzero(is_covered), np.zeros(len(wet), bool)
    for is_wet, places in groupby(range(len(present)), lambda place: has_rain[present[place]]):
        run = list(places)
        if is_wet or len(present) - len(run) < _FEWEST_OTHERS:
            continue
        beside = [
            present[place] for place in (run[0] - 1, run[-1] + 1) if 0 <= place < len(present)
        ]
        is_blank[present[run]] = int(wet[beside].min()) >= _TOO_MUCH_TO_VANISH * 10 ** (
            len(run) - 1
        )
    return is_covered == 0, is_blank


def has_pair(is_usable: np.ndarray) -> bool:
    """Whether there are two frames in a row, which motion needs."""
    return bool((is_usable[1:] & is_usable[:-1]).any())
