"""The tracker's network: MPNTrack, with its inputs brought to a useful scale."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from graphtraj.models import MPNTrack
from graphtraj.tracking.nodes import NODE_FEATURES
from graphtraj.tracking.settings import Settings

# Typical sizes, for a true link, of the six link features and of the two velocities.
_SCALES = (0.2, 0.05, 0.05, 0.05, 0.1, 0.5, 0.5, 0.5)


class LinkNetwork(torch.nn.Module):
    """Scores the edges of a `TemporalGraph`.

    True links differ from their rivals by hundredths of a box height, while far edges measure many
    heights. `asinh(feature / scale)` keeps both in range.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.mpn = MPNTrack(NODE_FEATURES, len(_SCALES), **settings.network)

    def forward(self, graph: Data, all_steps: bool = False) -> Tensor:
        """Logits, [E], or [S, E] with `all_steps`."""
        features = graph.edge_attr
        velocity = features[:, 1:3] / features[:, :1]
        scaled = torch.cat([features, velocity], dim=1) / features.new_tensor(_SCALES)
        # torch.asinh is not vectorised on the CPU.
        squashed = scaled.sign() * (scaled.abs() + (scaled.square() + 1).sqrt()).log()
        return self.mpn(graph.x, graph.edge_index, squashed, graph.frame, all_steps)
