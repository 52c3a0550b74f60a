"""The stretch of a video that the tracker holds. Boxes enter it, are linked, leave it as tracks,
and are then forgotten. Whole videos pass through it in long strides, and streams in short ones."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from graphtraj.tracking.clock import Clock
from graphtraj.tracking.gaps import fill_gaps
from graphtraj.tracking.hierarchy import finishing
from graphtraj.tracking.hierarchy.appearance import Looks, appearance_evidence
from graphtraj.tracking.hierarchy.graphs import Graph
from graphtraj.tracking.hierarchy.linking import MEMORY, YOUTH, Horizon, climb, still_alive
from graphtraj.tracking.hierarchy.network import LADDER, LIVE, HierarchyNet
from graphtraj.tracking.hierarchy.sightings import SIGHTING, as_sightings, join, observe
from graphtraj.tracking.hierarchy.tracklets import Tracklets
from graphtraj.tracking.records import Detections, Tracks
from graphtraj.tracking.rounding import Rounding

_TRUSTED = 0.55  # the least probability of a track that is reported
_NO_ID = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Options:
    """How a video is tracked."""

    fps: float
    rounding: Rounding
    most_filled: int
    """The longest gap to fill, in frame numbers."""
    smooth: bool


class Window:
    """Frames must come in order."""

    def __init__(self, network: HierarchyNet, options: Options) -> None:
        self.network, self.options = network, options
        self._clock = Clock(options.fps)
        self.boxes = np.empty(0, SIGHTING)
        self._looks = Looks()
        self._tracklets = Tracklets.of_single(np.empty(0, np.int64))
        self._linked = 0  # rows whose links are final
        self._reported = -np.inf  # the last frame that has left
        self._reported_time = -np.inf  # of the last box that has
        self._identities = 0
        self._classes: dict[Any, int] = {}  # numbered in order of arrival

    def _rows_through(self, frame: float) -> int:
        return bisect_right(self.boxes["frame"], frame)  # NumPy would first copy the column

    def add(self, detections: Detections, rows: np.ndarray) -> None:
        """Take in whole frames, sorted as by `usable_rows`, with their `rows` in the input."""
        if len(detections) == 0:
            return
        if detections.category is not None:
            names, number = np.unique(detections.category, return_inverse=True)
            numbers = [
                self._classes.setdefault(name, len(self._classes)) for name in names.tolist()
            ]
            detections = replace(detections, category=np.array(numbers)[number])
        known, knew_rate = self.boxes, self._clock.knows_rate
        new = as_sightings(detections, *self._clock.advance(detections.frame))
        new["row"] = rows
        if not knew_rate:
            known["step"] = new["step"][0]
        self.boxes = join(known, new) if len(known) else new
        observe(self.boxes, len(known))
        if detections.embedding is not None:
            self._looks.extend(detections.embedding)

    @torch.inference_mode()
    def _judge(self, graph: Graph, level: int, nodes: Tracklets) -> tuple[np.ndarray, np.ndarray]:
        of_links, of_nodes = (logits.numpy() for logits in self.network(graph, level))
        if len(self._looks.rows):
            links = graph.links.numpy()
            of_links += appearance_evidence(self.boxes, self._looks.rows, nodes, links, of_links)
        return of_links, of_nodes

    def _climb(self, tracklets: Tracklets, levels: range, settled: Any) -> Tracklets:
        horizon = Horizon(np.array([[0, self.boxes["time"][-1]]]), np.reshape(settled, 1))
        return climb(self.boxes, tracklets, levels, horizon, self._judge, self.options.rounding)

    def _unlinked(self) -> Tracklets:
        return Tracklets.of_single(np.arange(self._linked, len(self.boxes)))

    def link_latest(self) -> None:
        """Join the one frame that was added last to the tracks so far, for good."""
        if self._linked < len(self.boxes):
            now, old = self.boxes["time"][-1:], self._tracklets
            is_alive = old.spread(still_alive(self.boxes, old, now))
            live = self._climb(old.where(is_alive) + self._unlinked(), LIVE, now - YOUTH)
            self._tracklets, self._linked = old.where(~is_alive) + live, len(self.boxes)

    def link_all(self) -> None:
        """Climb the whole hierarchy. What is not reported next is linked afresh later."""
        if self._linked < len(self.boxes):
            tracklets = (self._tracklets + self._unlinked()).plainly_merged(self.boxes)
            self._tracklets = self._climb(tracklets, LADDER, self._reported_time)

    def report(self, through: int) -> Tracks:
        """The tracks in the frames after the last report, up to the frame `through`."""
        first, stop = self._rows_through(self._reported), self._rows_through(through)
        tracks = self._finished(self._identified(first, stop), first, stop)
        tracks = tracks[(tracks.frame > self._reported) & (tracks.frame <= through)]
        rows = np.where(tracks.row < 0, -1, self.boxes["row"][tracks.row])
        self._reported, self._linked = through, max(self._linked, stop)
        if stop:
            self._reported_time = self.boxes["time"][stop - 1]
        self._forget()
        names = np.array(list(self._classes))
        return replace(tracks, row=rows, category=names[tracks.category] if len(names) else None)

    def _identified(self, first: int, stop: int) -> Tracklets:
        """The trusted tracklets that reach into the rows from `first` to `stop`, with their ids."""
        tracklets, boxes = self._tracklets, self.boxes
        doubt = (_TRUSTED - boxes["trust"][tracklets.rows]) * (tracklets.rows >= first)
        is_due = tracklets.heads < stop
        if len(boxes) and boxes["frame"][0] < boxes["frame"][-1]:  # one frame tells too little
            is_due &= (tracklets.sum(doubt) < 0) & (tracklets.sizes > 1)
        tracklets = tracklets.where(tracklets.spread(is_due))
        # A track that has found its lost self again goes on under the older id.
        known = boxes["id"][tracklets.rows]
        ids = np.minimum.reduceat(np.where(known > 0, known, _NO_ID), tracklets.ptr[:-1])
        new = np.flatnonzero(ids == _NO_ID)
        ids[new[np.argsort(tracklets.heads[new])]] = self._identities + 1 + np.arange(len(new))
        self._identities += len(new)
        is_final = tracklets.rows < max(self._linked, stop)
        boxes["id"][tracklets.rows] = tracklets.spread(ids) * is_final
        return tracklets

    @torch.inference_mode()
    def _finished(self, tracklets: Tracklets, first: int, stop: int) -> Tracks:
        """The tracklets' boxes in the rows from `first` to `stop`, and perhaps a few more."""
        boxes, options = self.boxes, self.options
        if options.most_filled:
            tracklets = finishing.bridged(boxes, tracklets, first, stop, options.most_filled)
        rows = tracklets.rows
        # A gap is filled from the boxes on either side of it.
        following, preceding = np.roll(rows, -1), np.roll(rows, 1)
        following[tracklets.ptr[1:] - 1] = tracklets.tails
        preceding[tracklets.ptr[:-1]] = tracklets.heads
        is_needed = (following >= first) & (preceding < stop)
        ids = tracklets.spread(boxes["id"][tracklets.heads])[is_needed]
        tracks = replace(finishing.as_tracks(boxes, rows[is_needed]), id=ids)
        if options.smooth:
            tracks = finishing.smoothed(tracks, boxes, tracklets, is_needed, self.network.smoother)
        return fill_gaps(tracks, options.most_filled)

    def _forget(self) -> None:
        """Drop old rows, and the links that are not final."""
        count = bisect_right(self.boxes["time"], self._reported_time - MEMORY)
        count = min(count, self._rows_through(self._reported - self.options.most_filled - 1))
        tracklets = self._tracklets
        tracklets = tracklets.where((tracklets.rows >= count) & (tracklets.rows < self._linked))
        self._tracklets = replace(tracklets, rows=tracklets.rows - count)
        self.boxes, self._linked = self.boxes[count:], self._linked - count
        self._looks.drop(count)
