"""The graph of agents who share a scene."""

import math

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from graphtraj.ops import Senders, sort_rows
from graphtraj.ops.cpu.threads import thread_count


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
        tree, reach = _tree(pos, batch, math.inf if radius is None else radius)
        if k is None:
            edges = _within(tree, reach, None if targets is nodes else targets.cpu())
        else:
            edges = _nearest(tree, reach, targets.cpu().numpy(), k)
        edges = edges.to(pos.device)
    return edges if loop else edges[:, edges[0] != targets[edges[1]]]


def _tree(pos: Tensor, batch: Tensor, radius: float) -> tuple[KDTree, float]:
    """One tree for all scenes, which a further coordinate puts out of each other's reach."""
    points, scenes = pos.detach().double().cpu().numpy(), batch.cpu().numpy()
    if not np.isfinite(points).all():
        raise ValueError("pos must be finite")
    reach = min(radius, float(points.shape[1] * np.ptp(points)) + 1)
    points = np.column_stack([points, scenes * (2 * reach + 1)])
    return KDTree(points, balanced_tree=False, compact_nodes=False), reach


def _within(tree: KDTree, reach: float, targets: Tensor | None) -> Tensor:
    """The edges of at most `reach`, with loops."""
    if targets is None:  # then each pair need be found only once
        pairs, nodes = tree.query_pairs(reach, output_type="ndarray"), np.arange(tree.n)
        source, target = (np.concatenate([nodes, ends.ravel()]) for ends in (pairs, pairs[:, ::-1]))
    else:
        of_targets, nodes = KDTree(tree.data[targets.numpy()]), np.arange(len(targets))
        pairs = of_targets.sparse_distance_matrix(tree, reach, output_type="ndarray")
        source, target = pairs["j"], pairs["i"].copy()
    ptr, order = sort_rows(torch.from_numpy(target), len(nodes))
    return torch.from_numpy(np.stack([source[order.numpy()], nodes.repeat(ptr.diff().numpy())]))


def _nearest(tree: KDTree, reach: float, targets: np.ndarray, k: int) -> Tensor:
    """The edges from each target's `k` nearest, with loops."""
    bound = np.nextafter(reach, np.inf) + 1e-100  # the search excludes it, and squares it
    count, threads = min(k + 1, tree.n), thread_count(8 * len(targets))
    nearest = tree.query(tree.data[targets], count, distance_upper_bound=bound, workers=threads)[1]
    nearest = nearest.reshape(-1, count)
    # Among many agents on one spot, the search may miss the target itself.
    missed = (nearest != targets[:, None]).all(1)
    nearest[missed, -1] = targets[missed]
    is_found = nearest < tree.n
    receivers = np.arange(len(targets)).repeat(is_found.sum(1))
    return torch.from_numpy(np.stack([nearest[is_found], receivers]))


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
