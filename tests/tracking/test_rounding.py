import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from scipy.optimize import linear_sum_assignment

from graphtraj.tracking import rounding
from graphtraj.tracking.rounding import (
    constraint_satisfaction,
    round_exactly,
    round_greedily,
    track_numbers,
)


def random_links(seed, nodes=60, count=150):
    """Probabilities in steps of 0.05, so that many tie."""
    rng = np.random.default_rng(seed)
    earlier = rng.integers(nodes, size=count)
    earlier, later = np.unique([earlier, earlier + rng.integers(1, 5, count)], axis=1)
    return earlier, later, rng.integers(21, size=len(earlier)) / 20


def min_cost_flow(earlier, later, probability):
    """The least sum of 1 - 2p, in tenths."""
    graph, supply = nx.DiGraph(), len(earlier)
    graph.add_nodes_from([("source", {"demand": -supply}), ("sink", {"demand": supply})])
    graph.add_edge("source", "sink")
    for one, other, chance in zip(earlier, later, probability, strict=True):
        graph.add_edge("source", ("out", one), capacity=1)
        graph.add_edge(("out", one), ("in", other), capacity=1, weight=round(10 * (1 - 2 * chance)))
        graph.add_edge(("in", other), "sink", capacity=1)
    return nx.min_cost_flow_cost(graph)


@pytest.mark.parametrize("seed", range(20))
def test_exact_rounding_is_a_min_cost_flow(seed, monkeypatch):
    monkeypatch.setattr(rounding, "_LINKS_AT_ONCE", 7 if seed % 2 else 2000)
    monkeypatch.setattr(rounding, "_FEW_LINKS", 0 if seed % 4 < 2 else 100)
    earlier, later, probability = links = random_links(seed)
    for kept in (round_greedily(*links), round_exactly(*links)):
        assert len(set(earlier[kept])) == len(set(later[kept])) == kept.sum() > 0
        assert probability[kept].min() >= 0.5
    assert round(10 * (1 - 2 * probability[kept]).sum()) == min_cost_flow(*links)


def test_greedy_settles_outgoing_links_first():
    links = np.array([0, 0, 1]), np.array([2, 3, 2]), np.array([0.8, 0.7, 0.9])
    assert round_greedily(*links).tolist() == [False, False, True]
    assert round_exactly(*links).tolist() == [False, True, True]


@pytest.mark.parametrize("rounded", [round_greedily, round_exactly])
def test_links_without_conflict_are_kept(rounded):
    links = np.array([0, 1, 2]), np.array([1, 2, 3]), np.array([0.6, 0.49, 0.97])
    assert rounded(*links).tolist() == [True, False, True]
    assert rounded(*(column[:0] for column in links)).tolist() == []


def test_constraint_satisfaction_counts_sides_that_have_a_link():
    links = np.array([0, 0, 1]), np.array([2, 3, 2]), np.array([0.8, 0.7, 0.2])
    assert constraint_satisfaction(*links) == 0.75
    assert constraint_satisfaction(*(column[:0] for column in links)) == 1


def test_tracks_are_connected_components():
    assert track_numbers(np.array([0, 2]), np.array([2, 4]), 6).tolist() == [0, 1, 0, 2, 0, 3]


chances = some.sampled_from([0, 0.3, 0.5, 0.6, 0.75, 0.9, 1])


@given(links=some.dictionaries(some.tuples(*[some.integers(0, 6)] * 2), chances, min_size=1))
def test_any_links_round_to_the_best_assignment(links):
    (earlier, later), probability = np.array(list(links)).T, np.array(list(links.values()))
    gain = np.zeros((7, 7))
    gain[earlier, later] = np.maximum(2 * probability - 1, 0)
    best = gain[linear_sum_assignment(gain, maximize=True)].sum()
    for rounded in (round_greedily, round_exactly):
        kept = rounded(earlier, later, probability)
        assert len(set(earlier[kept])) == len(set(later[kept])) == kept.sum()
        assert (probability[kept] >= 0.5).all()
        assert gain.max() <= gain[earlier[kept], later[kept]].sum() <= best + 1e-9
    assert gain[earlier[kept], later[kept]].sum() == pytest.approx(best)
