"""Labelled videos as training data."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphtraj.runtime.errors import InputError
from graphtraj.tracking.boxes import match_in_frames, overlapping_pairs, partners
from graphtraj.tracking.clock import frame_spacing
from graphtraj.tracking.records import Detections, Labels, Video
from graphtraj.tracking.rounding import track_numbers

_LEAST_IOU = 0.47  # for a detection to inherit a label's identity
_STEADYING = 0.3  # seconds to either side
_LEAST_VISIBILITY = 0.2  # for a label to stand in for a detection


def _sum_nearby(group: np.ndarray, tick: np.ndarray, values: np.ndarray, reach: int) -> Any:
    """For each row, the sum and the number of the `values` of its `group` within `reach` ticks."""
    key = group * (tick.max(initial=0) + 2 * reach + 1) + tick
    order = np.argsort(key, kind="stable")
    start, stop = np.searchsorted(key[order], [key - reach, key + reach + 1])
    sums = np.append(0, values[order].cumsum())
    return sums[stop] - sums[start], stop - start


def _inherited(detections: Detections, labels: Labels, fps: float) -> np.ndarray:
    """The label of each detection, or -1.

    Matched frame by frame, a box on two people would flicker between their identities. So overlaps
    and scores are first averaged along chains of boxes that follow each other.
    """
    frames, tick = np.unique(detections.frame, return_inverse=True)
    ticking = replace(detections, frame=tick)
    before = match_in_frames(replace(ticking, frame=tick - 1), ticking, 0.6)
    chain = track_numbers(before[before >= 0], np.flatnonzero(before >= 0), len(tick))
    reach = round(_STEADYING * fps / frame_spacing(frames))
    rank, count = _sum_nearby(chain, tick, detections.ranks(), reach)

    pairs, iou = overlapping_pairs(detections, labels, 0.3)
    identity = np.unique(labels.id, return_inverse=True)[1][pairs[1]]
    couple = np.unique(chain[pairs[0]] * len(labels) + identity, return_inverse=True)[1]
    lasting = _sum_nearby(couple, tick[pairs[0]], iou, reach)[0] / count[pairs[0]]
    # Of two boxes on one person the surer takes the identity, which is a rule that can be learnt.
    gain = 0.3 * iou + 0.7 * lasting + 0.1 * labels.visibility[pairs[1]] + (rank / count)[pairs[0]]
    is_near = np.maximum((iou + lasting) / 2, iou - 0.2) >= _LEAST_IOU
    return partners(pairs[:, is_near], gain[is_near], len(tick))


def label_detections(video: Video) -> tuple[Detections, Labels]:
    """A video's detections in order, and the label of each. A false one has the identity -1.

    A video without detections gives its visible labels in their place.
    """
    if (labels := video.labels) is None:
        raise InputError(f"{video.name} has no labels to train on")
    labels = labels[np.argsort(labels.frame, kind="stable")]
    labels = replace(labels, id=np.maximum(labels.id, -1))
    if video.detections is None or len(labels) == 0:
        labels = labels[Detections(labels.frame, labels.boxes).usable_rows()]
        labels = labels[labels.scored & (labels.visibility >= _LEAST_VISIBILITY)]
        return Detections(labels.frame, labels.boxes), labels
    detections = video.detections[video.detections.usable_rows()]
    partner = _inherited(detections, labels, video.fps)
    return detections, replace(labels[partner], id=np.append(labels.id, -1)[partner])


def has_links(video: Video) -> bool:
    """Whether two of its frames have a true detection."""
    detections, labels = label_detections(video)
    return len(np.unique(detections.frame[labels.id >= 0])) > 1


def hold_out(
    videos: Sequence[Video], share: float, least_frames: int
) -> tuple[list[Video], list[Video]]:
    """The videos less a `share` at their ends, and those ends that have something to score."""
    training, validation = [], []
    for video in videos:
        spare = int(share * (video.last - video.first + 1))
        # A shorter piece would say little, and a short video needs all its frames.
        spare = spare if spare >= least_frames else 0
        training.append(video.between(video.first, video.last - spare))
        validation += [video.between(video.last - spare + 1, video.last)] if spare else []
    return training, list(filter(has_links, validation))


def digest(videos: Sequence[Video]) -> str:
    """Tells whether a resumed run has the same data."""
    found = hashlib.sha256()
    for video in videos:
        found.update(np.array([video.fps, video.first, video.last], np.float64).tobytes())
        for rows in (video.detections, video.labels):
            if rows is not None:
                found.update(np.column_stack([rows.frame, rows.boxes]).tobytes())
    return found.hexdigest()
