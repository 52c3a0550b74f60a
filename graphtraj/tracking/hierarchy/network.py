"""The hierarchy's levels and its weights."""

import torch
from torch import Tensor

from graphtraj.models import TrackletNet
from graphtraj.runtime.devices import device_of
from graphtraj.tracking.hierarchy.features import LINK_FEATURES, NODE_FEATURES
from graphtraj.tracking.hierarchy.graphs import Graph, Level
from graphtraj.tracking.hierarchy.smoothing import Smoother

LEVELS = (
    Level(gap=0.0, frames=0, threshold=0.5, k=0, junk=0.06),  # only sifts out junk
    Level(gap=0.0, frames=1, threshold=0.95, k=2, junk=0.12),
    Level(gap=0.1, frames=2, threshold=0.93, k=2, junk=0.18),
    Level(gap=0.25, frames=3, threshold=0.9, k=3, junk=0.22),
    Level(gap=0.5, frames=5, threshold=0.83, k=3, junk=0.26),
    Level(gap=1.0, frames=8, threshold=0.75, k=3, junk=0.3),
    Level(gap=2.0, frames=12, threshold=0.65, k=4, junk=0.3),
    Level(gap=4.0, frames=20, threshold=0.55, k=4, junk=0.3),
    Level(gap=4.0, frames=20, threshold=0.4, k=4, junk=0.3),
    # A stream's one level, which joins each new frame to the tracks so far.
    Level(gap=3.0, frames=20, threshold=0.3, k=3, junk=0.45),
)
LADDER, LIVE = range(len(LEVELS) - 1), range(len(LEVELS) - 1, len(LEVELS))


class HierarchyNet(torch.nn.Module):
    """Scores the graph of any level, and smooths tracks.

    The first two levels have most of the nodes and the easiest choices, so they have shallow
    networks of their own. The others share one.

    Args:
        channels: Size of the states of nodes and links.
        hidden_channels: Hidden size of the MLPs.
        num_steps: Steps of message passing, above those levels.
    """

    def __init__(self, channels: int = 32, hidden_channels: int = 64, num_steps: int = 3) -> None:
        super().__init__()
        self.settings = {
            "channels": channels,
            "hidden_channels": hidden_channels,
            "num_steps": num_steps,
        }
        sizes = NODE_FEATURES, LINK_FEATURES
        self.sieve = TrackletNet(*sizes, 1, channels, hidden_channels, 0)
        self.first = TrackletNet(*sizes, 1, channels, hidden_channels, 1)
        self.rest = TrackletNet(*sizes, len(LEVELS) - 2, channels, hidden_channels, num_steps)
        self.smoother = Smoother(hidden_channels)

    def forward(self, graph: Graph, level: int) -> tuple[Tensor, Tensor]:
        """The logits of the links and of the nodes, on the CPU, where linking is done."""
        device = device_of(self)
        inputs = [tensor.to(device) for tensor in graph]
        if level < 2:
            of_links, of_nodes = (self.sieve, self.first)[level](*inputs)
        else:
            of_links, of_nodes = self.rest(*inputs, level - 2)
        return of_links.float().cpu(), of_nodes.float().cpu()
