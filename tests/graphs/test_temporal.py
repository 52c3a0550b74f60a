import math
import tracemalloc
import warnings

import networkx as nx
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data

from graphtraj.graphs import TemporalGraph, flow_labels, to_networkx


def scene(nodes=150, frames=6, fps=10.0):
    boxes = torch.rand(nodes, 4).double() * torch.tensor([600, 300, 30, 80]) + torch.tensor(
        [0, 0, 20, 50]
    )
    return Data(frame=torch.randint(frames, (nodes,)) * 2, boxes=boxes, fps=fps, num_nodes=nodes)


def edges_of(graph):
    return set(map(tuple, graph.edge_index.T.tolist()))


def dense_edges(
    data,
    k=50,
    reciprocal=True,
    max_frame_distance=math.inf,
    max_speed=math.inf,
    max_distance=math.inf,
):
    left, top, width, height = data.boxes.T
    foot = torch.cdist(*[torch.stack([left + width / 2, top + height], 1)] * 2)
    frames = (data.frame[:, None] - data.frame).abs()
    seconds, moved = frames / data.fps, foot / ((height[:, None] + height) / 2)
    allowed = (frames > 0) & (frames <= max_frame_distance) & (moved <= max_distance)
    allowed &= moved <= max_speed * seconds
    if "category" in data:
        allowed &= data.category[:, None] == data.category
    distance = (
        torch.hypot(foot / height[:, None], 2 * (height[:, None] / height).log()) + 0.3 * seconds
    )
    if "embedding" in data:
        distance = torch.cdist(data.embedding.double(), data.embedding.double())
    rank = distance.masked_fill(~allowed, math.inf).argsort(1).argsort(1)
    near = allowed & (rank < (k or math.inf))
    return set(map(tuple, (near & near.T if reciprocal else near | near.T).nonzero().tolist()))


@pytest.mark.parametrize(
    "options",
    [
        {"k": 7},
        {"k": 7, "reciprocal": False},
        {"k": None, "max_frame_distance": 4},
        {"k": 5, "max_speed": 3.0},
        {"k": 500, "max_distance": 0.75},
    ],
)
@pytest.mark.parametrize("extra", [None, "embedding", "category"])
def test_edges_against_the_dense_definition(options, extra):
    data = scene()
    if extra:
        data[extra] = torch.randn(150, 16) if extra == "embedding" else torch.randint(3, (150,))
    graph = TemporalGraph(**options)(data)
    assert edges_of(graph) == dense_edges(data, **options)
    assert graph.num_edges == len(edges_of(graph)) > 0
    assert "edge_index" not in data


def test_both_directions_hold_the_papers_features():
    data = Data(
        frame=torch.tensor([9, 3]),
        boxes=torch.tensor([[40.0, 10, 40, 120], [0, 0, 20, 80]]),
        embedding=torch.tensor([[3.0, 0], [0, 4]]),
        fps=12,
    )
    graph = TemporalGraph()(data)
    assert graph.edge_index.tolist() == [[1, 0], [0, 1]]
    assert_close(
        graph.edge_attr, torch.tensor([[0.5, 0.5, 0.5, math.log(1.5), math.log(2), 5]] * 2)
    )


def test_batch_equals_separate():
    scenes, build = [scene(40, fps=5.0), scene(1), scene(30, fps=30.0)], TemporalGraph(k=4)
    together, apart = (
        build(Batch.from_data_list(scenes)),
        Batch.from_data_list([build(s) for s in scenes]),
    )

    def features(graph):
        return dict(
            zip(map(tuple, graph.edge_index.T.tolist()), graph.edge_attr.tolist(), strict=True)
        )

    assert features(together) == features(apart)


@pytest.mark.parametrize("nodes", [0, 5])
def test_one_frame_or_none_gives_no_edges(nodes):
    data = scene(nodes, frames=1)
    data.identity = torch.arange(nodes)
    graph = TemporalGraph()(data)
    assert (graph.edge_index.shape, graph.edge_attr.shape, graph.edge_label.shape) == (
        (2, 0),
        (0, 6),
        (0,),
    )


def test_no_matrix_of_all_pairs():
    TemporalGraph(k=4)(scene())
    data = scene(20_000, frames=40)
    tracemalloc.start()
    TemporalGraph(k=4)(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000**2 / 20


def test_labels_join_the_nearest_surviving_neighbours():
    frame, identity = torch.tensor([5, 1, 2, 3, 4, 9]), torch.tensor([7, 7, 7, -1, -1, 7])
    links = torch.tensor([[1, 1, 2, 3, 0, 2], [2, 0, 0, 4, 5, 3]])
    assert flow_labels(links, frame, identity).tolist() == [1, 0, 1, 0, 1, 0]
    assert flow_labels(links.flip(0), frame, identity).tolist() == [1, 0, 1, 0, 1, 0]


def test_a_batch_that_cannot_be_told_apart_is_refused():
    one = Data(frame=torch.arange(3), boxes=torch.ones(3, 4), fps=10)
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match="set num_nodes"):
        TemporalGraph()(Batch.from_data_list([one, one]))


def test_bad_boxes_are_refused():
    data = scene()
    data.boxes[3, 3] = 0
    with pytest.raises(ValueError, match="heights positive"):
        TemporalGraph()(data)


def test_repr_names_every_setting():
    assert repr(TemporalGraph(k=3, max_speed=2)) == (
        "TemporalGraph(k=3, reciprocal=True, max_frame_distance=None, max_speed=2, "
        "max_distance=None, rank_by='embedding')"
    )


def test_networkx_gets_every_attribute():
    graph = TemporalGraph(k=3)(scene(20))
    exported, (source, target) = to_networkx(graph), graph.edge_index[:, 0].tolist()
    assert set(exported.edges) == edges_of(graph)
    assert exported.graph["fps"] == 10
    assert exported.nodes[4] == {"frame": graph.frame[4].item(), "boxes": graph.boxes[4].tolist()}
    assert exported.edges[source, target]["edge_attr"] == graph.edge_attr[0].tolist()


def test_networkx_keeps_parallel_edges_and_lone_nodes():
    exported = to_networkx(Data(edge_index=torch.tensor([[0, 0], [1, 1]]), num_nodes=3))
    assert isinstance(exported, nx.MultiDiGraph)
    assert (exported.number_of_nodes(), exported.number_of_edges()) == (3, 2)
    assert len(to_networkx(Data(x=torch.ones(2, 1)))) == 2


def test_networkx_reads_an_index_along_its_last_dimension():
    edges = torch.tensor([[0, 1, 2], [1, 2, 0]])
    exported = to_networkx(Data(edge_index=edges, edge_label_index=edges + 10, num_nodes=4))
    expected = [(0, 1, [10, 11]), (1, 2, [11, 12]), (2, 0, [12, 10])]
    assert list(exported.edges(data="edge_label_index")) == expected
