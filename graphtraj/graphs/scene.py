"""The graph of agents who share a scene."""

import math

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from graphtraj.ops import Senders


def scene_edges(
    pos: Tensor,
    batch: Tensor | None = None,
    radius: float | None = None,
    k: int | None = None,
    loop: bool = True,
    targets: Tensor | None = None,
) -> Tensor:
    """The `edge_index` [2, E] of `SceneGraph`, sorted by receiver.

    With `targets` [M], only those nodes receive, and row 1 numbers them from 0 to M - 1.
    """
    nodes = torch.arange(len(pos), device=pos.device)
    batch, targets = nodes * 0 if batch is None else batch, nodes if targets is None else targets
    if (radius is None and k is None) or len(targets) == 0:
        edges = Senders.in_scenes(batch).of(targets).edge_index()
    else:
        points, scenes, wanted = (t.detach().cpu().numpy() for t in (pos.double(), batch, targets))
        found = _near(points, scenes, wanted, math.inf if radius is None else radius, k)
        edges = torch.from_numpy(np.stack(found)).to(pos.device)
    return edges if loop else edges[:, edges[0] != targets[edges[1]]]


def _near(
    pos: np.ndarray, batch: np.ndarray, targets: np.ndarray, radius: float, k: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Senders and receivers, with loops."""
    if not np.isfinite(pos).all():
        raise ValueError("pos must be finite")
    # One tree serves all scenes, which a further coordinate puts out of each other's reach.
    reach = min(radius, float(np.ptp(pos, axis=0).sum()) + 1)
    points = np.column_stack([pos, batch * (2 * reach + 1)])
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    if k is None:
        pairs = KDTree(points[targets]).sparse_distance_matrix(tree, reach, output_type="ndarray")
        pairs = pairs[np.lexsort((pairs["j"], pairs["i"]))]
        return pairs["j"], pairs["i"]
    bound = np.nextafter(reach, np.inf) + 1e-100  # the search excludes it, and squares it
    count = min(k + 1, len(pos))
    nearest = tree.query(points[targets], count, distance_upper_bound=bound)[1].reshape(-1, count)
    # Among many agents on one spot, the search may miss the target itself.
    missed = (nearest != targets[:, None]).all(1)
    nearest[missed, -1] = targets[missed]
    receivers, ranks = (nearest < len(pos)).nonzero()
    return nearest[receivers, ranks], receivers


class SceneGraph(BaseTransform):
    """Links the agents of each scene: all to all or, for crowds, only those who are near.

    Reads `pos` [N, 2], or else the last step of `history` [N, T, 2], and `batch` if it is there.
    Writes `edge_index`, and removes any `edge_attr` and `edge_weight`.

    Args:
        radius: The farthest that a sender may be from its receiver.
        k: The most senders of a receiver, besides itself. The nearest are kept.
        loop: Whether each agent also sends to itself, as in both papers.
    """

    def __init__(
        self, radius: float | None = None, k: int | None = None, loop: bool = True
    ) -> None:
        if not ((radius is None or radius >= 0) and (k is None or k >= 1)):
            raise ValueError(f"radius must be at least 0 and k at least 1, not {radius} and {k}")
        self.radius, self.k, self.loop = radius, k, loop

    def forward(self, data: Data) -> Data:
        if data.pos is None and "history" not in data:
            raise ValueError("SceneGraph needs pos [N, 2] or history [N, T, 2]")
        pos = data.history[:, -1] if data.pos is None else data.pos
        data.edge_index = scene_edges(pos, data.batch, self.radius, self.k, self.loop)
        data.edge_attr = data.edge_weight = None
        return data

    def __repr__(self) -> str:
        return f"{type(self).__name__}(radius={self.radius}, k={self.k}, loop={self.loop})"
