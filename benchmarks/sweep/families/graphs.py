"""The transforms and other builders of graphs. The job is nodes or edges."""

from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import unfold
from torch_geometric import utils as pyg
from torch_geometric.data import Data

from benchmarks.social import draw_scenes
from benchmarks.sweep.inputs import Draw, pairs
from benchmarks.sweep.rows import BOTH, Case, Row
from graphtraj import graphs, ops

_NEAREST, _WINDOW = 9, 15  # neighbours, and frames to each side


def _degrees(edge_index: Tensor) -> list[Tensor]:
    """Compares graphs whatever the order of their edges, and tolerates a rare tie."""
    return [torch.bincount(edge_index[0]), torch.bincount(edge_index[1], edge_index[0].double())]


def _of_edges(job: int, ours: Any, name: str, peer: Any) -> Case:
    return Case(job, ours, {name: peer}, canonical=_degrees, tolerance=1e-2)


def _scenes(kind: str, draw: Draw) -> Case:
    sizes = draw.scenes(500, 500) if kind == "all" else [draw.count(1e4, 12), *draw.scenes(5, 300)]
    history, batch = draw_scenes(sizes)
    data = Data(pos=history[:, -1].contiguous(), batch=batch)
    options: Any = {"all": {}, "nearest": {"k": _NEAREST}, "radius": {"radius": 3.0}}[kind]

    def all_pairs() -> Tensor:
        return torch.cat(
            [torch.cartesian_prod(n, n) for n in torch.arange(len(batch)).split(sizes)]
        ).t()

    def by_tree() -> Tensor:
        points = np.column_stack([data.pos.double(), 1e5 * batch.double()])
        tree, nodes = KDTree(points), np.arange(len(points))
        if kind == "radius":
            near = tree.query_pairs(3.0, output_type="ndarray").T
            return torch.from_numpy(np.hstack([near, near[::-1], [nodes, nodes]]))
        near = tree.query(points, _NEAREST + 1, distance_upper_bound=5e4)[1]
        is_found = near < len(points)
        return torch.from_numpy(np.stack([near[is_found], is_found.nonzero()[0]]))

    def ours() -> Tensor:
        return graphs.SceneGraph(**options)(data).edge_index

    if kind == "all":
        return _of_edges(pairs(sizes), ours, "loop", all_pairs)
    return _of_edges(len(batch), ours, "KDTree", by_tree)


def _senders(draw: Draw) -> Case:
    batch = draw_scenes(draw.scenes(1000, 2e4), 1)[1]

    def plain() -> tuple[Tensor, Tensor, Tensor]:
        counts = batch.bincount()
        stops = counts.cumsum(0)
        return batch.argsort(stable=True), (stops - counts)[batch], stops[batch]

    return Case(len(batch), partial(ops.Senders.in_scenes, batch), {"argsort": plain}, tolerance=0)


def _detections(draw: Draw, frames: int) -> Data:
    video = draw.video(frames)
    frame, boxes, identity = map(
        torch.from_numpy, (video.labels.frame, video.labels.boxes, video.labels.id)
    )
    return Data(frame=frame, boxes=boxes.float(), identity=identity, fps=30.0, num_nodes=len(frame))


def _by_position(draw: Draw) -> Case:
    data = _detections(draw, 300)
    return Case(data.num_nodes, lambda: graphs.TemporalGraph(_NEAREST, True, _WINDOW)(data))


def _by_embedding(draw: Draw) -> Case:
    data, transform = _detections(draw, 150), graphs.TemporalGraph(_NEAREST, False, _WINDOW)
    data.embedding, data.identity = torch.randn(data.num_nodes, draw.odd(16, 130)), None
    frame, nodes = data.frame, data.num_nodes

    def plain() -> Tensor:
        """A frame at a time against its window, since all against all would not fit."""
        found, steps = [], torch.tensor([-_WINDOW, 0, 1, _WINDOW + 1])
        for first, start, stop, last in torch.searchsorted(
            frame, frame.unique()[:, None] + steps
        ).tolist():
            distance = torch.cdist(data.embedding[start:stop], data.embedding[first:last])
            distance[:, start - first : stop - first] = torch.inf
            near = first + distance.topk(_NEAREST, largest=False).indices
            found.append(torch.stack([near, torch.arange(start, stop)[:, None].expand_as(near)]))
        low, high = torch.cat(found, 1).flatten(1).aminmax(dim=0)
        keys = (low * nodes + high).unique()
        links = torch.stack([keys // nodes, keys % nodes])
        graphs.link_features(links, frame, data.boxes, data.fps, data.embedding).repeat(2, 1)
        return torch.cat([links, links.flip(0)], 1)

    return _of_edges(nodes, lambda: transform(data).edge_index, "cdist", plain)


def _links(draw: Draw, frames: int) -> Data:
    return graphs.TemporalGraph(_NEAREST, False, _WINDOW)(_detections(draw, frames))


def _link_features(draw: Draw) -> Case:
    data = _links(draw, 500)
    links = data.edge_index[:, : data.num_edges // 2]

    def plain() -> Tensor:
        (x, y, w, h), (x2, y2, w2, h2) = (data.boxes[end].t() for end in links)
        seconds, height = (data.frame[links[1]] - data.frame[links[0]]) / data.fps, (h + h2) / 2
        moves = (x2 + w2 / 2 - x - w / 2) / height, (y2 + h2 - y - h) / height
        return torch.stack([seconds, *moves, (h2 / h).log(), (w2 / w).log(), 0 * h], 1)

    ours = partial(graphs.link_features, links, data.frame, data.boxes, data.fps)
    return Case(links.shape[1], ours, {"torch": plain})


def _flow_labels(draw: Draw) -> Case:
    data = _links(draw, 500)
    (source, target), frame, identity = data.edge_index, data.frame, data.identity

    def plain() -> Tensor:
        gap = frame[target] - frame[source]
        is_same = (identity[source] == identity[target]) & (identity[source] >= 0)
        steps = gap.abs().where(is_same, len(frame))
        sides = (2 * source + (gap > 0), 2 * target + (gap < 0))
        nearest = pyg.scatter(steps, sides[0], 0, 2 * len(frame), "min")
        return (is_same & (steps == nearest[sides[0]]) & (steps == nearest[sides[1]])).float()

    return Case(
        len(source), partial(graphs.flow_labels, data.edge_index, frame, identity), {"PyG": plain}
    )


def _grid(draw: Draw) -> Case:
    grid = graphs.GridGraph(*draw.grid(1e4))

    def plain() -> tuple[Tensor, Tensor]:
        numbers = torch.arange(1.0, grid.num_nodes + 1).view(1, grid.height, grid.width)
        source = unfold(numbers, 5, padding=2).t().long() - 1
        target, kind = (source >= 0).nonzero().unbind(1)
        return torch.stack([source[target, kind], target]), kind

    return Case(grid.num_nodes, partial(grid.edges, 5), {"unfold": plain}, tolerance=0)


def _directions(draw: Draw) -> Case:
    data = graphs.GridGraph(*draw.grid(5e3)).to_data(5)
    return Case(data.num_edges, partial(graphs.direction_types, data.pos, data.edge_index, 5))


def _upstream(draw: Draw) -> Case:
    velocity = torch.randn(3, 2, *draw.grid(1e4), requires_grad=True)
    return Case(velocity.numel(), lambda: graphs.upstream_edges(velocity)[1], wanted=[velocity])


def _memory_flow(draw: Draw) -> Case:
    grid = graphs.GridGraph(*draw.grid(1000))
    return Case(grid.num_nodes, lambda: graphs.MemoryFlow(3).expand(4, grid))


def _export(draw: Draw) -> Case:
    data = graphs.GridGraph(*draw.grid(1000)).to_data(3)
    return Case(
        data.num_edges,
        partial(graphs.to_networkx, data),
        {"PyG": partial(pyg.to_networkx, data, ["pos"], ["edge_type"])},
        canonical=lambda graph: np.array(sorted(graph.edges(data="edge_type"))),
        tolerance=0,
    )


ROWS = [
    *(
        Row(f"SceneGraph, {kind}", partial(_scenes, kind), covers="scene_edges")
        for kind in ("all", "nearest", "radius")
    ),
    Row("Senders", _senders),
    Row("TemporalGraph, by position", _by_position),
    Row("TemporalGraph, by embedding", _by_embedding),
    Row("link_features", _link_features),
    Row("flow_labels", _flow_labels),
    Row("GridGraph", _grid),
    Row("direction_types", _directions),
    Row("upstream_edges", _upstream, BOTH),
    Row("MemoryFlow", _memory_flow),
    Row("to_networkx", _export),
]
