"""From frame numbers to the seconds that the network is told."""

from typing import Any

import numpy as np
from scipy.ndimage import minimum_filter1d

_KNOWN_RATES = (5.0, 60.0)  # frames a second
_GAPS = 3  # between frames with boxes, of which the shortest is the detector's own


def frame_spacing(frame: np.ndarray) -> int:
    """The usual step between sorted frame numbers: the detector may have skipped frames."""
    steps = np.diff(frame)
    steps = steps[steps > 0]
    return int(np.quantile(steps, 0.25, method="lower")) if len(steps) else 1


def seconds_per_frame(fps: Any) -> Any:
    """Time-lapse and slow motion are played at the nearest speed that training has shown."""
    return 1 / np.clip(fps, *_KNOWN_RATES)


class Clock:
    """Times a video's frames as they come. The detector may skip frames, at a rate that changes."""

    def __init__(self, fps: float) -> None:
        self._fps, self._time = fps, 0.0
        self._recent = np.empty(0, np.int64)  # the last frames that had boxes

    @property
    def knows_rate(self) -> bool:
        return len(self._recent) > 1

    def advance(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the next rows' sorted frame numbers: their times, and the seconds between frames."""
        new, number = np.unique(frame, return_inverse=True)
        frames = np.concatenate([self._recent, new])
        gaps = np.diff(frames, prepend=frames[0]).astype(np.float64)
        gaps[0] = gaps[1] if len(gaps) > 1 else 1
        spacing = minimum_filter1d(gaps, _GAPS, mode="nearest", origin=(_GAPS - 1) // 2)[
            -len(new) :
        ]
        step = seconds_per_frame(self._fps / spacing)
        elapsed = gaps[-len(new) :] / spacing * step
        time = self._time + elapsed.cumsum() - (0 if len(self._recent) else elapsed[0])
        self._recent, self._time = frames[-_GAPS:], time[-1]
        return time[number], step[number]
