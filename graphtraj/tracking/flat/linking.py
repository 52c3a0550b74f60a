"""From detections to tracks with the flat network."""

import warnings
from dataclasses import replace

import numpy as np

from graphtraj.runtime.errors import InputError
from graphtraj.tracking.flat.network import LinkNetwork
from graphtraj.tracking.flat.sampling import frame_step, in_sampled_frames, nominal_fps
from graphtraj.tracking.flat.windows import likely_links
from graphtraj.tracking.gaps import add_skipped_boxes
from graphtraj.tracking.records import Detections, Tracks
from graphtraj.tracking.rounding import Rounding, track_numbers


def _with_usable_embedding(detections: Detections, needed: int | None) -> Detections:
    given = None if detections.embedding is None else detections.embedding.shape[1]
    if needed is None and given is not None:
        warnings.warn(
            "these weights were trained without embeddings, and ignore them", stacklevel=4
        )
        return replace(detections, embedding=None)
    if needed != given:
        found = "there are none" if given is None else f"these have {given}"
        raise InputError(f"these weights need embeddings of {needed} values, but {found}")
    return detections


def track_flat(
    network: LinkNetwork,
    detections: Detections,
    rows: np.ndarray,
    fps: float,
    rounding: Rounding,
    stride: int | None,
    progress: str | None,
) -> Tracks:
    """Track the `rows` of `detections`, which are in the order of `usable_rows`."""
    settings = network.settings
    if stride is None:
        stride = max(settings.window - settings.max_frame_distance, 1)
    if not 1 <= stride < settings.window:
        raise InputError(f"stride must be from 1 to {settings.window - 1}, not {stride}")
    detections = _with_usable_embedding(detections, settings.embedding_width)[rows]
    step = frame_step(detections, fps, settings)
    is_sampled = in_sampled_frames(detections.frame, step, detections.frame[0])
    sampled = detections[is_sampled]

    links = likely_links(sampled, nominal_fps(fps, step), step, stride, settings, network, progress)
    kept = rounding(*links)
    number = track_numbers(links.earlier[kept], links.later[kept], len(sampled))
    tracks = Tracks(sampled.frame, sampled.boxes, number, rows[is_sampled], sampled.category)
    tracks = tracks[np.bincount(number)[number] > 1]  # a lone box is taken for a false one
    tracks = replace(tracks, id=np.unique(tracks.id, return_inverse=True)[1] + 1)
    return add_skipped_boxes(tracks, detections[~is_sampled], rows[~is_sampled], step)
