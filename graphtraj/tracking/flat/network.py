"""The tracker's network: MPNTrack, with its inputs brought to a useful scale."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from graphtraj.models import MPNTrack
from graphtraj.runtime.devices import device_of
from graphtraj.tracking.flat.nodes import NODE_FEATURES
from graphtraj.tracking.flat.settings import Settings

# Typical sizes, for a true link, of the six link features, the two velocities, the moves of the
# four sides and 1 - IoU.
_SCALES = (0.2, 0.05, 0.05, 0.05, 0.1, 0.5, 0.5, 0.5, 0.1, 0.05, 0.1, 0.05, 0.3)


def _overlap_features(links: Tensor, boxes: Tensor) -> Tensor:
    """How far each side of a link's box moves, in mean box sizes, and 1 - IoU, [L, 5]."""
    one, other = boxes.index_select(0, links[0]), boxes.index_select(0, links[1])
    shift = (other[:, :2] - one[:, :2]).float()
    size, other_size = one[:, 2:].float(), other[:, 2:].float()
    shared = (torch.minimum(size, shift + other_size) - shift.clamp(min=0)).clamp(min=0).prod(1)
    iou = shared / (size.prod(1) + other_size.prod(1) - shared)
    mean = (size + other_size) / 2
    moves = (shift / mean).abs(), ((shift + other_size - size) / mean).abs()
    return torch.cat([*moves, 1 - iou.unsqueeze(1)], dim=1)


class LinkNetwork(torch.nn.Module):
    """Scores the edges of a `TemporalGraph`.

    True links differ from their rivals by hundredths of a box height, while far edges measure many
    heights. `asinh(feature / scale)` keeps both in range.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.mpn = MPNTrack(NODE_FEATURES, len(_SCALES), **settings.network)

    def forward(self, graph: Data, all_steps: bool = False) -> Tensor:
        """Logits, [E], or [S, E] with `all_steps`."""
        graph = graph.to(device_of(self))
        features = graph.edge_attr
        velocity = features[:, 1:3] / features[:, :1]
        overlap = _overlap_features(graph.edge_index, graph.boxes)
        scaled = torch.cat([features, velocity, overlap], dim=1) / features.new_tensor(_SCALES)
        # torch.asinh is not vectorised on the CPU.
        squashed = scaled.sign() * (scaled.abs() + (scaled.square() + 1).sqrt()).log()
        return self.mpn(graph.x, graph.edge_index, squashed, graph.frame, all_steps)
