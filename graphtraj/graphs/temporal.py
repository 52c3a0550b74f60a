"""MPNTrack's graph: detections are nodes, and candidate links between frames are edges."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import BaseTransform

from graphtraj.graphs.neighbours import linked_pairs, nearest_in_other_frames

_BLOCK = 1 << 18  # elements that are gathered at once, so that they stay in the cache


def _foot_geometry(boxes: Tensor) -> list[Tensor]:
    """x and y of the foot point, the logarithms of height and width, and the height. Each is [N],
    in float64, since a move is a small difference of large coordinates."""
    left, top, width, height = boxes.double().unbind(1)
    return [left + width / 2, top + height, height.log(), width.log(), height]


def _since_first(frame: Tensor) -> Tensor:
    """In float64, which would not tell large frame numbers apart."""
    return (frame - frame[:1]).double()


def link_features(
    links: Tensor,
    frame: Tensor,
    boxes: Tensor,
    fps: float | Tensor,
    embedding: Tensor | None = None,
) -> Tensor:
    """The six features of each link from an earlier box i to a later box j, [L, 6], in float32.

    Seconds between them; the foot point's dx and dy in mean box heights; ln(h_j / h_i);
    ln(w_j / w_i); and the distance between their embeddings, or 0 without any.

    Args:
        links: i and j, [2, L].
        frame: Frame numbers, [N].
        boxes: Left, top, width and height, [N, 4].
        fps: Frames a second, as one number or for each link.
        embedding: Appearance, [N, D].
    """
    nodes, parts = torch.stack([_since_first(frame), *_foot_geometry(boxes)], dim=1), []
    width = 6 if embedding is None else 6 + embedding.shape[1]
    for earlier, later in links.split(max(_BLOCK // width, 1), dim=1):
        start, end = nodes.index_select(0, earlier), nodes.index_select(0, later)
        part, height = end - start, (start[:, 5] + end[:, 5]) / 2
        part[:, 1] /= height
        part[:, 2] /= height
        part[:, 5] = 0
        if embedding is not None:
            move = embedding.index_select(0, earlier) - embedding.index_select(0, later)
            part[:, 5] = torch.linalg.vector_norm(move, dim=1)
        parts.append(part.float())
    features = torch.cat(parts)
    features[:, 0] /= fps
    return features


def flow_labels(edge_index: Tensor, frame: Tensor, identity: Tensor) -> Tensor:
    """1 for each edge that joins a detection to the nearest of its identity, before or after it,
    among those it has an edge to; else 0. Identity -1 marks a false detection. [E], float32."""
    source, target = edge_index
    own, time = identity.gather(0, source), _since_first(frame)
    gap = time.gather(0, target).sub_(time.gather(0, source))
    is_other, is_ahead = (own != identity.gather(0, target)) | (own == -1) | (gap == 0), gap > 0
    gap = gap.abs_().masked_fill_(is_other, torch.inf)
    # Each node has a side for its past and one for its future.
    sides = (2 * source).add_(is_ahead), (2 * target).add_(~is_ahead)
    least = gap.new_full([2 * len(frame)], torch.inf)
    for side in sides:
        least.scatter_reduce_(0, side, gap, "amin")
    is_nearest = (gap == least.gather(0, sides[0])) & (gap == least.gather(0, sides[1]))
    return (is_nearest & ~is_other).float()


class TemporalGraph(BaseTransform):
    """Links each detection to its nearest ones in other frames, past and future ranked together.

    Reads `frame` [N], `boxes` [N, 4] (left, top, width, height) and `fps`, and if they are there
    `embedding` [N, D], `category` [N] and `batch`. Nodes may come in any order. Writes `edge_index`
    [2, 2L], with L links from earlier to later and then their reverses, and `edge_attr` [2L, 6],
    with the same `link_features` for both directions. With `identity` [N], also writes the
    `flow_labels` as `edge_label`.

    Args:
        k: Neighbours of each detection. None keeps every pair that the limits allow.
        reciprocal: Whether each end of a link must be among the other's nearest, or only one.
        max_frame_distance: The most frames between the ends of a link.
        max_speed: The most that a foot point may move, in box heights a second.
        max_distance: The most that it may move in all, in box heights.
        rank_by: `"embedding"` ranks neighbours by appearance if there is one, as the paper does.
            `"position"` always ranks them by foot distance, change of height and time.
    """

    def __init__(
        self,
        k: int | None = 50,
        reciprocal: bool = True,
        max_frame_distance: int | None = None,
        max_speed: float | None = None,
        max_distance: float | None = None,
        rank_by: Literal["embedding", "position"] = "embedding",
    ) -> None:
        if k is not None and k < 1:
            raise ValueError(f"k must be at least 1, not {k}")
        if rank_by not in ("embedding", "position"):
            raise ValueError(f"rank_by must be 'embedding' or 'position', not {rank_by!r}")
        self.k, self.reciprocal, self.max_frame_distance = k, reciprocal, max_frame_distance
        self.max_speed, self.max_distance, self.rank_by = max_speed, max_distance, rank_by

    def forward(self, data: Data) -> Data:
        frame, boxes, embedding = data.frame, data.boxes, data.get("embedding")
        self._check(data)
        batch = torch.zeros_like(frame, dtype=torch.int64) if data.batch is None else data.batch
        graphs = int(batch.max()) + 1 if len(batch) else 1
        fps = (
            torch.as_tensor(data.fps, dtype=torch.float64, device=frame.device)
            .flatten()
            .expand(graphs)
        )

        x, y, log_height, _, height = _foot_geometry(boxes.detach().cpu())
        geometry, frames = np.stack([x, y, height, log_height]), frame.cpu().numpy()
        category = np.asarray(torch.as_tensor(data.get("category", batch)).cpu(), dtype=np.int64)
        appearance = np.empty((len(frames), 0), np.float32)
        if embedding is not None and self.rank_by == "embedding":
            appearance = embedding.detach().float().cpu().numpy()
        order = np.lexsort([*geometry[::-1], frames, batch.cpu().numpy()])
        found = [np.empty((2, 0), np.int64)]
        for nodes, rate in zip(
            np.split(order, batch.bincount().cumsum(0)[:-1].tolist()), fps, strict=True
        ):
            if len(nodes):
                columns = (
                    frames[nodes].astype(np.float64),
                    geometry.take(nodes, 1),
                    category[nodes],
                    appearance[nodes],
                )
                found.append(nodes[self._links(*columns, float(rate))])

        links = torch.from_numpy(np.concatenate(found, axis=1)).to(frame.device)
        features = link_features(links, frame, boxes, fps[batch[links[0]]], embedding)
        data.num_nodes = len(frames)
        data.edge_index = torch.cat([links, links.flip(0)], dim=1)
        data.edge_attr = torch.cat([features, features])
        data.edge_label = None
        if "identity" in data:
            data.edge_label = flow_labels(links, frame, data.identity).repeat(2)
        return data

    @staticmethod
    def _check(data: Data) -> None:
        frame, boxes = data.frame, data.boxes
        if frame.dim() != 1 or boxes.shape != (len(frame), 4):
            shapes = f"{list(frame.shape)} and {list(boxes.shape)}"
            raise ValueError(f"frame and boxes must have shapes [N] and [N, 4], not {shapes}")
        if isinstance(data, Batch) and data.batch is None:
            raise ValueError(
                "set num_nodes on each graph, or PyG cannot tell them apart in a batch"
            )
        if not (boxes.isfinite().all() and (boxes[:, 2:] > 0).all() and frame.isfinite().all()):
            raise ValueError("frames and boxes must be finite, and widths and heights positive")
        for name in ("embedding", "category", "identity"):
            if name in data and len(data[name]) != len(frame):
                raise ValueError(
                    f"{name} has {len(data[name])} rows, but there are {len(frame)} boxes"
                )

    def _links(
        self,
        frame: np.ndarray,
        geometry: np.ndarray,
        category: np.ndarray,
        embedding: np.ndarray,
        fps: float,
    ) -> np.ndarray:
        given = self.max_frame_distance, self.max_speed, self.max_distance
        limits = fps, *(math.inf if limit is None else float(limit) for limit in given)
        within_reach = np.searchsorted(frame, frame + limits[1], "right") - np.searchsorted(
            frame, frame - limits[1]
        )
        k = min(self.k or len(frame), int(within_reach.max()))
        nearest = nearest_in_other_frames(frame, geometry, category, embedding, k, limits)
        return linked_pairs(nearest, self.reciprocal)

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({settings})"
