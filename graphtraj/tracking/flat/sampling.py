"""Which frames take part in the graphs. Detections are sorted by frame throughout."""

import numpy as np

from graphtraj.tracking.boxes import frame_slices, iou
from graphtraj.tracking.clock import frame_spacing
from graphtraj.tracking.flat.settings import Settings
from graphtraj.tracking.records import Detections

_FRAMES_INSPECTED = 300
_MOST_OVERLAP_LOST = 0.5  # from one sampled frame to the next
_KNOWN_RATES = (5.0, 30.0)  # sampled frames a second


def steadiness(detections: Detections) -> np.ndarray:
    """Each box's IoU with a box of the next frame, if each is the other's best; else 0."""
    steady, frames = np.zeros(len(detections)), list(frame_slices(detections.frame))
    for rows, others in zip(frames, frames[1:] + frames[-2:-1], strict=False):
        overlap = iou(detections.boxes[rows], detections.boxes[others])
        best = overlap.max(axis=1)
        steady[rows] = best * (best == overlap.max(axis=0)[overlap.argmax(axis=1)])
    return steady


def frame_step(detections: Detections, fps: float, settings: Settings) -> int:
    """How many frame numbers one sampled frame stands for."""
    distinct = np.unique(detections.frame)
    if len(distinct) < 2:
        return 1
    spacing = frame_spacing(distinct)
    # Neither a short clip nor one of fast objects has frames to spare.
    if_short = int(distinct[-1] - distinct[0]) // settings.window
    start = detections.between(distinct[0], distinct[:_FRAMES_INSPECTED][-1])
    overlap_lost = max(1 - np.quantile(steadiness(start), 0.75), 1e-6)
    if_fast = spacing * int(_MOST_OVERLAP_LOST / overlap_lost)
    return max(min(round(fps / settings.sampled_fps), if_short, if_fast), spacing)


def nominal_fps(fps: float, step: int) -> float:
    """The frame rate that the network is told. Time-lapse and slow motion are played at the nearest
    speed that it has been trained on."""
    return step * float(np.clip(fps / step, *_KNOWN_RATES))


def in_sampled_frames(frame: np.ndarray, step: int, origin: int) -> np.ndarray:
    """Which rows are in the first frame with boxes of every `step` frames."""
    return frame == frame[np.searchsorted(frame, frame - (frame - origin) % step)]
