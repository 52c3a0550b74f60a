import pytest
import torch
from torch_geometric.data import Batch, Data

from graphtraj.graphs import SceneGraph, scene_edges


def pairs(edge_index):
    found = list(map(tuple, edge_index.t().tolist()))
    assert len(found) == len(set(found))
    return set(found)


@pytest.mark.parametrize("radius", [None, 0, 1.2])
@pytest.mark.parametrize("k", [None, 1, 4, 100])
@pytest.mark.parametrize("loop", [True, False])
def test_against_all_distances(radius, k, loop):
    pos, batch = torch.randn(40, 2).double() + 1e6, torch.randint(4, (40,)) ** 2
    batch[0] = 2
    distance = (pos[:, None] - pos).norm(dim=2).masked_fill(batch[:, None] != batch, torch.inf)
    linked = distance <= (1e9 if radius is None else radius)
    linked &= distance.argsort(1).argsort(1) <= (k or 40)
    linked.fill_diagonal_(loop)
    data = SceneGraph(radius, k, loop)(Data(pos=pos, batch=batch))
    assert pairs(data.edge_index) == pairs(linked.nonzero().t().flip(0))

    targets = torch.tensor([30, 2, 11])
    edges = scene_edges(pos, batch, radius, k, loop, targets)
    assert pairs(edges) == pairs(linked[targets].nonzero().t().flip(0))


def test_many_on_one_spot_each_keep_their_loop():
    source, target = scene_edges(torch.zeros(30, 2), k=2)
    assert (source == target).sum() == 30 and (target.bincount() == 3).all()


def test_a_batch_equals_its_graphs_and_stale_attributes_go():
    graphs = [
        Data(history=torch.randn(n, 8, 2), edge_attr=torch.ones(2), num_nodes=n)
        for n in (5, 0, 1, 3)
    ]
    transform = SceneGraph(k=2)
    whole = transform(Batch.from_data_list(graphs))
    assert whole.edge_index.equal(Batch.from_data_list(list(map(transform, graphs))).edge_index)
    assert whole.edge_attr is None and graphs[0].edge_attr is not None
    assert repr(transform) == "SceneGraph(radius=None, k=2, loop=True)"
