"""The tracking pipeline."""

import warnings
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np

from graphtraj.runtime.arrays import as_number, check_kind
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.model_files import load_model, restore
from graphtraj.runtime.pipelines import Pipeline
from graphtraj.tracking.flat.linking import track_flat
from graphtraj.tracking.flat.network import LinkNetwork
from graphtraj.tracking.flat.settings import Settings
from graphtraj.tracking.gaps import fill_gaps
from graphtraj.tracking.hierarchy.network import HierarchyNet
from graphtraj.tracking.hierarchy.offline import track_whole
from graphtraj.tracking.hierarchy.window import Options, Window
from graphtraj.tracking.records import Detections, Tracks
from graphtraj.tracking.rounding import round_exactly, round_greedily
from graphtraj.tracking.streaming import Stream
from graphtraj.tracking.validation import DEFAULT_FPS, BoxFormat, as_detections, check_fps

_HERE = Path(__file__).parent
MAX_GAP = 2.0  # seconds
_ROUNDINGS = {"exact": round_exactly, "greedy": round_greedily}
_SUSPICIOUS_SHARE = 0.1  # of the boxes, in tracks
_LONGEST_GAP = 60.0  # seconds

RoundingName = Literal["exact", "greedy"]


def _network(stored: dict[str, Any]) -> HierarchyNet | LinkNetwork:
    if "hierarchy" in stored:
        return HierarchyNet(**stored["hierarchy"])
    return LinkNetwork(Settings(**stored))


def _options(fps: float, rounding: str, max_gap: float, smooth: bool) -> Options:
    if str(rounding) not in _ROUNDINGS:
        raise InputError(f"rounding must be 'exact' or 'greedy', not {rounding!r}")
    fps, max_gap = check_fps(fps), as_number(max_gap, "max_gap", 0, _LONGEST_GAP, "seconds")
    return Options(fps, _ROUNDINGS[rounding], int(round(max_gap * fps, 9)), smooth)


class Tracker(Pipeline):
    """Turns a video's detections into tracks, all at once or frame by frame.

    `Tracker.load("mpntrack")` gives the shipped weights of the paper's flat model.

    Example:
        >>> tracks = Tracker.load().track(boxes, frame, score, fps=25)
        >>> tracks.frame, tracks.id, tracks.boxes

    Args:
        network: The hierarchy's, or the flat one of the MPNTrack paper.
    """

    task = "track"
    shipped: ClassVar = dict.fromkeys(
        [None, "hierarchy"], _HERE / "hierarchy/tracker.safetensors"
    ) | {"mpntrack": _HERE / "flat/mpntrack.safetensors"}

    def __init__(self, network: HierarchyNet | LinkNetwork) -> None:
        super().__init__(network.settings, network)
        self._stream: Stream | None = None

    @classmethod
    def _read(cls, path: Path) -> Self:
        stored, weights = load_model(path, cls.task)
        return cls(restore(path, lambda: _network(stored), weights))

    def _stored_settings(self) -> dict[str, Any]:
        is_flat = isinstance(self.network, LinkNetwork)
        return super()._stored_settings() if is_flat else {"hierarchy": self.settings}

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
            embedding: Appearance of any width and origin, [N, D].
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
        fps: float | None = None,
        *,
        max_gap: float = MAX_GAP,
        smooth: bool = True,
        rounding: RoundingName = "exact",
        stride: int | None = None,
        progress: str | None = None,
    ) -> Tracks:
        """Track what `read_detections` returns. Boxes that join no true track are left out.

        Args:
            detections: In any order.
            fps: Frame numbers a second. By default those of the `detections`, or else 30.
            max_gap: Fill gaps of up to this many seconds. With 0, every box has an input row.
            smooth: Whether to correct each box from its neighbours in time. Not the flat model.
            rounding: How to settle links that compete for a box.
            stride: For the flat model, sampled frames from one window to the next. By default, the
                most that lets a link of any length fit into some window. The paper uses 1.
            progress: The label of a progress bar, to show one.
        """
        check_kind(detections, Detections, "read_detections")
        rows = detections.usable_rows()
        frame = detections.frame[rows]
        fps = check_fps((detections.fps or DEFAULT_FPS) if fps is None else fps)
        options = _options(fps, rounding, max_gap, smooth)
        if stride is not None and isinstance(self.network, HierarchyNet):
            raise InputError("stride is an option of the flat model, mpntrack, alone")
        if len(rows) == 0 or frame[0] == frame[-1]:  # no other frame could tell which are false
            alone = detections[rows]
            return Tracks(frame, alone.boxes, np.arange(len(rows)) + 1, rows, alone.category)

        if isinstance(self.network, LinkNetwork):
            tracks = track_flat(
                self.network, detections, rows, fps, options.rounding, stride, progress
            )
            tracks = fill_gaps(tracks, options.most_filled)
        else:
            tracks = track_whole(Window(self.network, options), detections, rows, progress)
        if (share := np.count_nonzero(~tracks.filled) / len(rows)) < _SUSPICIOUS_SHARE:
            warnings.warn(
                f"only {share:.0%} of the boxes joined a track. Check the frame rate ({fps:g}), "
                "the order of the columns and the box format",
                stacklevel=2,
            )
        return tracks

    def start(
        self,
        fps: float = 30,
        delay: int = 0,
        *,
        max_gap: float = MAX_GAP,
        smooth: bool = True,
        rounding: RoundingName = "exact",
    ) -> Self:
        """Begin a stream of frames for `update`, and forget any earlier one.

        Args:
            fps: Calls of `update` for each second of video.
            delay: Frames for which a result is held back, so that later frames can improve it.
                With none, no gap is filled.
            max_gap: As for `track_detections`. A box is filled in if its gap ends within the delay.
            smooth: As for `track_detections`.
            rounding: As for `track_detections`.
        """
        if not isinstance(self.network, HierarchyNet):
            raise InputError("the flat model cannot stream: it needs whole windows")
        self._stream = Stream(self.network, _options(fps, rounding, max_gap, smooth), delay)
        return self

    @property
    def stream(self) -> Stream:
        """The state of `update`."""
        return self._stream or self.start().stream

    def update(
        self,
        boxes: Any,
        score: Any = None,
        *,
        embedding: Any = None,
        category: Any = None,
        box_format: BoxFormat | None = None,
    ) -> Any:
        """Take the next frame's boxes, and give the `Tracks` of the frame `delay` frames before.

        Call it for every frame, also for one without boxes. Frames count from 1, and `row` counts
        within a frame. Without `start`, there are 30 frames a second and no delay.

        Args:
            boxes: As for `track`, [N, 4]; or `supervision.Detections`, and the result is then too.
            score: As for `track`.
            embedding: As for `track`.
            category: As for `track`.
            box_format: As for `track`.
        """
        return self.stream.update(boxes, score, embedding, category, box_format)

    def flush(self) -> Any:
        """End the stream, and give the frames that were still held back. The next `update` begins
        another video, with the same settings."""
        return self.stream.flush()
