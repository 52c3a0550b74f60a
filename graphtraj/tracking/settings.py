"""What a tracker's weights were trained with, and must be used with."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from graphtraj.graphs import TemporalGraph
from graphtraj.runtime.errors import InputError


@dataclass(frozen=True)
class Settings:
    """How detections become graphs, and the network that reads them. Stored in the model file."""

    sampled_fps: float = 15.0
    """Graphs hold about this many frames a second. The others' boxes join the tracks later."""
    window: int = 30
    """Sampled frames in one graph."""
    max_frame_distance: int = 20
    """The most sampled frames between the ends of a link."""
    k: int = 50
    """Neighbours of each detection."""
    reciprocal: bool = True
    max_speed: float | None = None
    """In box heights a second."""
    rank_by: Literal["embedding", "position"] = "position"
    embedding_width: int | None = None
    """Of the embeddings that the weights need, if they were trained with any."""
    network: dict[str, Any] = field(default_factory=lambda: {"aggr": "max", "num_steps": 6})
    """Arguments of `MPNTrack`."""

    def __post_init__(self) -> None:
        if not (
            self.sampled_fps > 0 and self.window >= 2 and min(self.max_frame_distance, self.k) >= 1
        ):
            raise InputError(
                f"a window needs two frames, and rates and counts must be positive: {self}"
            )

    def frame_step(self, frame: np.ndarray, fps: float) -> int:
        """How many frame numbers one sampled frame stands for."""
        distinct = np.unique(frame)
        if len(distinct) < 2:
            return 1
        # A short clip has no frames to spare, and a detector may have skipped frames already.
        step = min(round(fps / self.sampled_fps), int(distinct[-1] - distinct[0]) // self.window)
        return max(step, int(np.quantile(np.diff(distinct), 0.25, method="lower")))

    def graph(self, frame_step: int) -> TemporalGraph:
        # Where frames are missing, a sampled frame may come up to a step late.
        frames = (self.max_frame_distance + 1) * frame_step - 1
        return TemporalGraph(self.k, self.reciprocal, frames, self.max_speed, rank_by=self.rank_by)
