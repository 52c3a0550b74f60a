"""What a tracker's weights were trained with, and must be used with."""

from dataclasses import dataclass, field
from typing import Any, Literal

from graphtraj.graphs import TemporalGraph
from graphtraj.runtime.errors import InputError

# With boxes alone, the edges carry nearly all the evidence, so they are wider than the paper's.
_NETWORK = {
    "aggr": "max",
    "num_steps": 6,
    "edge_channels": 32,
    "node_encoder_hidden": 32,
    "edge_encoder_hidden": [48, 48],
    "edge_hidden": 64,
    "message_hidden": 64,
    "classifier_hidden": 16,
}


@dataclass(frozen=True)
class Settings:
    """How detections become graphs, and the network that reads them. Stored in the model file."""

    sampled_fps: float = 12.0
    """Graphs hold about this many frames a second. The others' boxes join the tracks later."""
    window: int = 36
    """Sampled frames in one graph."""
    max_frame_distance: int = 26
    """The most sampled frames between the ends of a link."""
    k: int = 50
    """Neighbours of each detection."""
    reciprocal: bool = True
    max_speed: float | None = None
    """In box heights a second."""
    max_distance: float | None = None
    """In box heights."""
    rank_by: Literal["embedding", "position"] = "position"
    embedding_width: int | None = None
    """Of the embeddings that the weights need, if they were trained with any."""
    network: dict[str, Any] = field(default_factory=_NETWORK.copy)
    """Arguments of `MPNTrack`."""

    def __post_init__(self) -> None:
        if not (
            self.sampled_fps > 0 and self.window >= 2 and min(self.max_frame_distance, self.k) >= 1
        ):
            raise InputError(
                f"a window needs two frames, and rates and counts must be positive: {self}"
            )
        self.graph(1)  # which checks the rest

    def graph(self, frame_step: int) -> TemporalGraph:
        # Where frames are missing, a sampled frame may come up to a step late.
        frames = (self.max_frame_distance + 1) * frame_step - 1
        return TemporalGraph(
            self.k, self.reciprocal, frames, self.max_speed, self.max_distance, self.rank_by
        )
