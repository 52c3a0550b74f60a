"""The tracking pipeline."""

import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from graphtraj.runtime.errors import InputError
from graphtraj.runtime.model_files import load_model, restore, save_model
from graphtraj.tracking.gaps import add_skipped_boxes, fill_gaps
from graphtraj.tracking.network import LinkNetwork
from graphtraj.tracking.records import Detections, Tracks
from graphtraj.tracking.rounding import round_exactly, round_greedily, track_numbers
from graphtraj.tracking.sampling import frame_step, in_sampled_frames, nominal_fps
from graphtraj.tracking.settings import Settings
from graphtraj.tracking.validation import BoxFormat, as_detections, check_fps
from graphtraj.tracking.windows import likely_links

TASK = "track"
SHIPPED_WEIGHTS = Path(__file__).with_name("tracker.safetensors")
_ROUNDINGS = {"exact": round_exactly, "greedy": round_greedily}
_SUSPICIOUS_SHARE = 0.1  # of the boxes, in tracks
_LONGEST_GAP = 60.0  # seconds


class Tracker:
    """Turns a video's detections into tracks.

    Example:
        >>> tracks = Tracker.load().track(boxes, frame, score, fps=25)
        >>> tracks.frame, tracks.id, tracks.boxes

    Args:
        settings: How detections become graphs.
        network: Scores the graphs' edges.
    """

    def __init__(self, settings: Settings, network: LinkNetwork) -> None:
        self.settings, self.network = settings, network.eval()

    @classmethod
    def load(cls, path: str | Path | None = None) -> Self:
        """The shipped tracker, or the one in a model file."""
        path = SHIPPED_WEIGHTS if path is None else Path(path)
        stored, weights = load_model(path, TASK)
        network = restore(path, lambda: LinkNetwork(Settings(**stored)), weights)
        return cls(Settings(**stored), network)

    def save(self, path: str | Path) -> None:
        save_model(Path(path), TASK, asdict(self.settings), self.network.state_dict())

    def track(
        self,
        boxes: Any,
        frame: Any,
        score: Any = None,
        fps: float = 30,
        *,
        embedding: Any = None,
        category: Any = None,
        box_format: BoxFormat | None = None,
        **options: Any,
    ) -> Tracks:
        """Track N boxes, given in any order as arrays, tensors or lists.

        Args:
            boxes: Left, top, width and height, [N, 4].
            frame: Whole frame numbers, [N].
            score: The detector's confidence on any scale, [N].
            fps: Frame numbers a second.
            embedding: Appearance, [N, D], for weights that were trained with it.
            category: Classes, [N]. No track mixes two.
            box_format: `"xyxy"` for corners, `"cxcywh"` for centres and sizes, or `"ltwh"` to skip
                the check that the boxes are not corners. The result is always `"ltwh"`.
            **options: See `track_detections`.
        """
        detections = as_detections(boxes, frame, score, embedding, category, box_format)
        return self.track_detections(detections, fps, **options)

    def track_detections(
        self,
        detections: Detections,
        fps: float = 30,
        *,
        rounding: Literal["exact", "greedy"] = "exact",
        stride: int | None = None,
        max_gap: float = 2.0,
        progress: str | None = None,
    ) -> Tracks:
        """Track what `read_detections` returns. Boxes that join no track are left out.

        Args:
            detections: In any order.
            fps: Frame numbers a second.
            rounding: How to settle links that compete for a detection.
            stride: Sampled frames from one window to the next. By default, the most that lets a
                link of any length fit into some window. The paper uses 1.
            max_gap: Interpolate gaps of up to this many seconds. With 0, only input boxes return.
            progress: The label of a progress bar, to show one.
        """
        settings, fps = self.settings, check_fps(fps)
        if stride is None:
            stride = max(settings.window - settings.max_frame_distance, 1)
        if rounding not in _ROUNDINGS:
            raise InputError(f"rounding must be 'exact' or 'greedy', not {rounding!r}")
        if not 1 <= stride < settings.window:
            raise InputError(f"stride must be from 1 to {settings.window - 1}, not {stride}")
        if not 0 <= max_gap <= _LONGEST_GAP:
            raise InputError(f"max_gap must be from 0 to {_LONGEST_GAP:g} seconds, not {max_gap}")

        detections = self._with_usable_embedding(detections)
        rows = detections.usable_rows()
        detections = detections[rows]
        if len(rows) == 0:
            return Tracks(detections.frame, detections.boxes, rows, rows, detections.category)
        step = frame_step(detections, fps, settings)
        is_sampled = in_sampled_frames(detections.frame, step, detections.frame[0])
        sampled = detections[is_sampled]

        links = likely_links(
            sampled, nominal_fps(fps, step), step, stride, settings, self.network, progress
        )
        kept = _ROUNDINGS[rounding](*links)
        number = track_numbers(links.earlier[kept], links.later[kept], len(sampled))
        tracks = Tracks(sampled.frame, sampled.boxes, number, rows[is_sampled], sampled.category)
        # A lone box is taken for a false one, unless there is no other frame to confirm it.
        if sampled.frame[0] != sampled.frame[-1]:
            tracks = tracks[np.bincount(number)[number] > 1]
        if len(tracks) < _SUSPICIOUS_SHARE * len(sampled):
            warnings.warn(
                f"only {len(tracks) / len(sampled):.0%} of the boxes joined a track. Check the "
                f"frame rate ({fps:g}), the order of the columns and the box format",
                stacklevel=2,
            )
        tracks = replace(tracks, id=np.unique(tracks.id, return_inverse=True)[1] + 1)
        tracks = add_skipped_boxes(tracks, detections[~is_sampled], rows[~is_sampled], step)
        return fill_gaps(tracks, int(max_gap * fps))

    def _with_usable_embedding(self, detections: Detections) -> Detections:
        needed = self.settings.embedding_width
        given = None if detections.embedding is None else detections.embedding.shape[1]
        if needed is None and given is not None:
            warnings.warn(
                "these weights were trained without embeddings, and ignore them", stacklevel=3
            )
            return replace(detections, embedding=None)
        if needed != given and len(detections):
            found = "there are none" if given is None else f"these have {given}"
            raise InputError(f"these weights need embeddings of {needed} values, but {found}")
        return detections
