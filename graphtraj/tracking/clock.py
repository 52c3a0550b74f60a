"""From frame numbers to the seconds that the network is told."""

import numpy as np

_KNOWN_RATES = (5.0, 60.0)  # frames a second


def frame_spacing(frame: np.ndarray) -> int:
    """The usual step between sorted frame numbers: the detector may have skipped frames."""
    steps = np.diff(frame)
    steps = steps[steps > 0]
    return int(np.quantile(steps, 0.25, method="lower")) if len(steps) else 1


def seconds_per_frame(fps: float) -> float:
    """Time-lapse and slow motion are played at the nearest speed that training has shown."""
    return 1 / min(max(fps, _KNOWN_RATES[0]), _KNOWN_RATES[1])
