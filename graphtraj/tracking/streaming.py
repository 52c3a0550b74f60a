"""Tracks a video frame by frame, with a fixed delay."""

from dataclasses import replace
from typing import Any

import numpy as np

from graphtraj.runtime.errors import InputError
from graphtraj.tracking.clock import seconds_per_frame
from graphtraj.tracking.hierarchy.network import HierarchyNet
from graphtraj.tracking.hierarchy.window import Options, Window
from graphtraj.tracking.interchange import SupervisionLog, is_supervision
from graphtraj.tracking.records import Detections, Tracks
from graphtraj.tracking.validation import BoxFormat, as_detections

LONGEST_DELAY = 100_000  # frames
_CLIMBING_DELAY = 1.0  # seconds, from which the whole hierarchy does better than frame by frame
_STRIDE = 1 / 4  # of the delay, from one climb to the next


def _columns(detections: Detections) -> str:
    embedding, category = detections.embedding, detections.category
    found = {
        "scores": detections.score is not None,
        "classes by name": category is not None and category.dtype.kind == "U",
        "classes by number": category is not None and category.dtype.kind != "U",
        f"embeddings of {0 if embedding is None else embedding.shape[1]} values": embedding
        is not None,
    }
    return " and ".join(name for name, is_there in found.items() if is_there) or "boxes alone"


class Stream:
    """The state behind `Tracker.update`."""

    def __init__(self, network: HierarchyNet, options: Options, delay: int) -> None:
        if not (isinstance(delay, (int, np.integer)) and 0 <= delay <= LONGEST_DELAY):
            raise InputError(
                f"delay must be a whole number of frames from 0 to {LONGEST_DELAY}, not {delay!r}"
            )
        self._network = network
        self._delay: int = int(delay)
        self.options: Options = options if delay else replace(options, most_filled=0)
        self._begin()

    def _begin(self) -> None:
        self._window = Window(self._network, self.options)
        self._climbs = self._delay >= int(_CLIMBING_DELAY / seconds_per_frame(self.options.fps))
        self._stride = int(_STRIDE * self._delay) if self._climbs else 1
        self._frame = self._reported = 0
        self._held = self._window.report(0)
        self._kind: str | None = None
        self._log = SupervisionLog(self.options.most_filled)

    def update(
        self, boxes: Any, score: Any, embedding: Any, category: Any, box_format: BoxFormat | None
    ) -> Any:
        given = boxes if is_supervision(boxes) else None
        if given is not None:
            boxes, box_format = given.xyxy, "xyxy"
            score = given.confidence if score is None else score
            category = given.class_id if category is None else category
        frame = np.full(len(boxes) if hasattr(boxes, "__len__") else 0, self._frame + 1)
        detections = as_detections(
            boxes, frame, score, embedding, category, box_format, self._place
        )
        if len(detections):
            kind = ("" if given is None else "supervision's ") + _columns(detections)
            self._kind = self._kind or kind
            if kind != self._kind:
                raise InputError(
                    f"frame {self._frame + 1} has {kind}, but the frames before had {self._kind}"
                )
        self._frame += 1
        self._log.add(self._frame, given)
        rows = detections.usable_rows()
        self._window.add(detections[rows], rows)
        if not self._climbs:
            self._window.link_latest()
        return self._release(self._frame - self._delay)

    def flush(self) -> Any:
        tracks = self._release(self._frame)
        self._begin()
        return tracks

    def _place(self, row: int) -> str:
        return f"frame {self._frame + 1}, row {row}"

    def _release(self, through: int) -> Any:
        if through > self._reported:
            if self._climbs:
                self._window.link_all()
            self._reported = min(through + self._stride - 1, self._frame)
            tracks = self._window.report(self._reported)
            self._held = Tracks.joined([self._held, tracks])
        count = np.searchsorted(self._held.frame, through, "right")
        tracks, self._held = self._held[:count], self._held[count:]
        return self._log.answer(tracks, through)
