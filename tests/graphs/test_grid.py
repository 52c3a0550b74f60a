import networkx
import pytest
import torch
from matplotlib.figure import Figure
from torch.testing import assert_close

from graphtraj import ops
from graphtraj.graphs import GridGraph, Link, MemoryFlow, direction_types, upstream_edges


def test_a_stencil_s_types_are_its_offsets():
    data = GridGraph(4, 6).to_data(5)
    dx, dy = (data.pos[data.edge_index[0]] - data.pos[data.edge_index[1]]).long().t()
    assert data.edge_type.tolist() == ((dy + 2) * 5 + dx + 2).tolist()
    assert data.num_edges == (3 + 4 + 4 + 3) * (3 + 4 + 5 + 5 + 4 + 3)
    assert_close(direction_types(data.pos * 3, data.edge_index, 5, spacing=3), data.edge_type)


def test_far_and_near_senders_are_typed_by_direction():
    pos = torch.tensor([[0.0, 0], [90, 1], [-0.01, 0], [3, -3.2], [0.2, 7]])
    edge_index = torch.tensor([[0, 1, 2, 3, 4], [0] * 5])
    assert direction_types(pos, edge_index).tolist() == [4, 5, 3, 2, 7]


def test_upstream_edges_move_a_field():
    field, velocity = torch.rand(2, 5, 7), torch.zeros(2, 2, 5, 7)
    velocity[0, 0], velocity[1, 1] = 2, -0.25
    moved = ops.gather_scatter(field.flatten(), *upstream_edges(velocity)).view_as(field)
    assert_close(moved[0, :, 2:], field[0, :, :-2])
    assert not moved[0, :, :2].any()
    assert_close(moved[1, :-1], 0.75 * field[1, :-1] + 0.25 * field[1, 1:])


def edges_of(flow, state, steps=2):
    graph = flow.to_networkx(steps)
    return sorted((a, b) for a, b, found in graph.edges(data="state") if found == state)


def test_the_three_flows_differ_by_their_edges():
    stacked, zigzag, highway = (MemoryFlow(3, kind) for kind in ("stacked", "zigzag", "highway"))
    assert edges_of(stacked, "m") == [] and edges_of(stacked, "h") == edges_of(zigzag, "h")
    assert edges_of(stacked, "c") == [((0, layer), (1, layer)) for layer in range(3)]
    path = [(step, layer) for step in range(2) for layer in range(3)]
    assert edges_of(zigzag, "m") == list(networkx.utils.pairwise(path))
    assert edges_of(highway, "z") == [((0, 1), (0, 2)), ((0, 1), (1, 1)), ((1, 1), (1, 2))]
    assert ((0, 0), (0, 2)) in edges_of(highway, "m") and len(highway) == 4
    assert networkx.dag_longest_path_length(zigzag.to_networkx(5)) == 15


def test_a_flow_expands_over_the_cells():
    flow, grid = MemoryFlow(2), GridGraph(3, 4)
    data, stencil = flow.expand(3, grid), grid.to_data(3)
    units, memory = data["unit"], data["unit", "m", "unit"]
    assert data.validate() and units.num_nodes == 3 * 3 * 12
    ends = torch.stack([units.step, units.layer], 1)[memory.edge_index].transpose(0, 1).tolist()
    assert sorted({tuple(map(tuple, pair)) for pair in ends}) == edges_of(flow, "m", 3)
    assert_close(units.cell[memory.edge_index], stencil.edge_index.repeat(1, 5))
    assert data["unit", "c", "unit"].edge_type.tolist() == [4] * 4 * 12
    everywhere = flow.expand(3, grid, pointwise=()).num_edges
    assert everywhere == flow.to_networkx(3).number_of_edges() * stencil.num_edges


def test_a_flow_is_drawn_with_an_arrow_for_each_edge():
    flow, axes = MemoryFlow(2, "highway"), Figure().subplots()
    flow.draw(axes, steps=3)
    assert len(axes.patches) == flow.to_networkx(3).number_of_edges()


@pytest.mark.parametrize("link", [(1, "h", 0, "x"), (0, "h", 0, "h", 2), (5, "h", 0, "h", 1)])
def test_links_that_cannot_run_are_refused(link):
    with pytest.raises(ValueError, match="must have a lag"):
        MemoryFlow.from_links([*MemoryFlow(2).links, Link(*link)])


def test_a_grid_without_cells_has_no_edges():
    assert [part.shape for part in GridGraph(0, 4).edges(3)] == [(2, 0), (0,)]
