"""What the network should say of the tracklets that the levels below have really made."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from graphtraj.ops.cpu.compiling import serial_loop
from graphtraj.tracking.hierarchy.datasets import Batch
from graphtraj.tracking.hierarchy.ends import HEAD, TAIL
from graphtraj.tracking.hierarchy.tracklets import Tracklets

_END = 1.0  # seconds of a tracklet that vote on the identity of its end
_FALSE_VOTE = 0.3  # a stretch of bad boxes does not make a track false
_SKIPPING, _SKIPPED_SECONDS = 0.6, 0.25


@serial_loop
def end_identities(boxes: Any, identity: np.ndarray, rows: np.ndarray, ptr: np.ndarray) -> Any:
    """The identity that most boxes near each end have, or -1, [2, N]."""
    found, votes = np.empty((2, len(ptr) - 1), np.int64), np.zeros(identity.max() + 2)
    for node in range(len(ptr) - 1):
        own = rows[ptr[node] : ptr[node + 1]]
        for end in (HEAD, TAIL):
            best, time = -1, boxes[own[-end]].time
            for row in own:
                vote = max(1 - abs(boxes[row].time - time) / _END, 0)
                votes[identity[row]] += vote * (_FALSE_VOTE if identity[row] < 0 else 1)
                if votes[identity[row]] > votes[best]:
                    best = identity[row]
            found[end, node] = best
            for row in own:
                votes[identity[row]] = 0
    return found


def _importance(sizes: np.ndarray) -> np.ndarray:
    """A mistake costs more on long tracklets."""
    return np.minimum(sizes, 64) ** 0.4


def link_targets(
    batch: Batch, tracklets: Tracklets, links: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The target of each link, and its weight in the loss.

    A link is right if its ends have one identity. If it jumps over boxes of that identity, its
    target falls toward 0.6, so that only the last levels make it, for want of a better one.
    Links among false boxes do not count: whether a track is false is for its node to say.
    """
    boxes, rows = batch.boxes, tracklets.rows
    ends = end_identities(boxes, batch.identity, rows, tracklets.ptr)
    leaving, arriving = ends[TAIL, links[0]], ends[HEAD, links[1]]
    tails, heads = tracklets.tails[links[0]], tracklets.heads[links[1]]
    count = batch.identity.max() + 2
    present = np.sort(
        (tracklets.spread(tracklets.scene) * count + batch.identity[rows]) << 32 | rows
    )
    key = (tracklets.scene[links[0]] * count + leaving) << 32
    skipped = np.searchsorted(present, key | heads) - np.searchsorted(present, key | tails, "right")
    directness = np.exp(-skipped.clip(0) * boxes["step"][tails] / _SKIPPED_SECONDS)
    target = (leaving == arriving) * (_SKIPPING + (1 - _SKIPPING) * directness)
    sizes = np.minimum(tracklets.sizes[links[0]], tracklets.sizes[links[1]])
    return target, (np.maximum(leaving, arriving) >= 0) * _importance(sizes)


def node_targets(batch: Batch, tracklets: Tracklets) -> tuple[np.ndarray, np.ndarray]:
    """The share of each tracklet's boxes that are true, and its weight in the loss."""
    true_boxes = tracklets.sum(1.0 * (batch.identity[tracklets.rows] >= 0))
    return true_boxes / tracklets.sizes, _importance(tracklets.sizes)


def cross_entropy(logits: Tensor, target: np.ndarray, weight: np.ndarray) -> Tensor:
    """The weighted sum."""
    targets, weights = (torch.as_tensor(array).to(logits) for array in (target, weight))
    return binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")


def smoothing_loss(batch: Batch, rows: np.ndarray, moves: Tensor) -> Tensor:
    """The mean IoU with their labels that the sightings `rows` lose by their `moves`."""
    own = np.stack([batch.boxes[name][rows] for name in ("x", "y", "width", "height")], axis=1)
    truth = torch.as_tensor((batch.truth[rows] - own) / own[:, [2, 3, 2, 3]]).to(moves)

    def overlap(move: Tensor) -> Tensor:
        size, true_size = 1 + move[:, 2:], 1 + truth[:, 2:]
        shared = (size + true_size) / 2 - (move[:, :2] - truth[:, :2]).abs()
        shared = shared.minimum(size).minimum(true_size).clamp(min=0).prod(1)
        return shared / (size.prod(1) + true_size.prod(1) - shared)

    return (overlap(torch.zeros_like(moves)) - overlap(moves)).sum() / max(len(rows), 1)
