"""Completes tracks: with the boxes of the frames that were not sampled, and by interpolation."""

import numpy as np

from graphtraj.runtime.arrays import expand_ranges
from graphtraj.tracking.boxes import match_in_frames
from graphtraj.tracking.records import Detections, Tracks

_LEAST_IOU = 0.5  # between a skipped frame's box and the place where its track should be


def _joined(*parts: Tracks) -> Tracks:
    tracks = Tracks.joined(parts)
    return tracks[np.lexsort([tracks.id, tracks.frame])]


def _along_lines(
    tracks: Tracks, start: np.ndarray, toward: np.ndarray, frame: np.ndarray
) -> Tracks:
    """Boxes at `frame` on the lines from the rows `start` through the rows `toward`."""
    one, other = tracks[start], tracks[toward]
    share = ((frame - one.frame) / (other.frame - one.frame))[:, None]
    boxes = one.boxes + share * (other.boxes - one.boxes)
    return Tracks(frame, boxes, one.id, np.full(len(frame), -1), one.category)


def _successive(tracks: Tracks) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each box that has a next one in its track, and of that one."""
    order = np.lexsort([tracks.frame, tracks.id])
    same = tracks.id[order[:-1]] == tracks.id[order[1:]]
    return order[:-1][same], order[1:][same]


def boxes_in_gaps(
    tracks: Tracks, before: np.ndarray, after: np.ndarray, most_frames: int
) -> Tracks:
    """Boxes on the lines between the rows `before` and `after`, where up to `most_frames` lack."""
    missing = tracks.frame[after] - tracks.frame[before] - 1
    gap, frame = expand_ranges(
        tracks.frame[before] + 1, np.where(missing <= most_frames, missing, 0)
    )
    return _along_lines(tracks, before[gap], after[gap], frame)


def fill_gaps(tracks: Tracks, most_frames: int) -> Tracks:
    """Interpolate centre and size linearly wherever a track misses up to `most_frames` frames."""
    return _joined(tracks, boxes_in_gaps(tracks, *_successive(tracks), most_frames))


def add_skipped_boxes(
    tracks: Tracks, skipped: Detections, rows: np.ndarray, frame_step: int
) -> Tracks:
    """Give each track the boxes that lie on its way, in the frames that took no part in the graphs.

    Args:
        tracks: Of the sampled frames.
        skipped: The detections of the other frames, sorted by frame.
        rows: Their rows in the input.
        frame_step: A track reaches less than this far beyond its ends.
    """
    before, after = _successive(tracks)
    if len(skipped) == 0 or len(before) == 0:
        return tracks
    first = tracks.frame[before] + np.where(np.isin(before, after), 1, 1 - frame_step)
    stop = tracks.frame[after] + np.where(np.isin(after, before), 0, frame_step)
    frames = np.unique(skipped.frame)
    first, stop = np.searchsorted(frames, [first, stop])
    link, number = expand_ranges(first, stop - first)
    order = np.argsort(number, kind="stable")
    expected = _along_lines(tracks, before[link[order]], after[link[order]], frames[number[order]])

    partner = match_in_frames(skipped, expected, _LEAST_IOU)
    found, taken = skipped[partner >= 0], partner >= 0
    added = Tracks(
        found.frame, found.boxes, expected.id[partner[taken]], rows[taken], found.category
    )
    return _joined(tracks, added)
