"""From link probabilities to tracks: each detection keeps one link in and one link out at most.

Every function takes links as arrays [L]: the `earlier` and the `later` detection of each, with no
pair twice, and its `probability`. Links below 0.5 are never kept.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

Rounding = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_FEW_LINKS = 100  # which are solved as a dense matrix before a sparse one would be set up
_LINKS_AT_ONCE = 2_000  # the solver's time is quadratic, even for independent conflicts


def constraint_satisfaction(
    earlier: np.ndarray, later: np.ndarray, probability: np.ndarray
) -> float:
    """The share of the limits that the links of 0.5 and more already respect, among the detections'
    sides that have any link. 1 if there are none."""
    limits = len(np.unique(earlier)) + len(np.unique(later))
    violated = sum(
        int((np.bincount(end[probability >= 0.5]) > 1).sum()) for end in (earlier, later)
    )
    return 1 - violated / limits if limits else 1.0


def round_greedily(earlier: np.ndarray, later: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """The mask that keeps each detection's best link out and, of those, each one's best link in."""
    active = np.flatnonzero(probability >= 0.5)
    active = active[np.argsort(-probability[active], kind="stable")]
    for end in (earlier, later):
        active = active[np.sort(np.unique(end[active], return_index=True)[1])]
    kept = np.zeros(len(probability), bool)
    kept[active] = True
    return kept


def round_exactly(earlier: np.ndarray, later: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """The mask that maximises the sum of `2 * probability - 1`: a bipartite matching of the
    detections' outgoing sides with their incoming sides."""
    kept, active = np.zeros(len(probability), bool), np.flatnonzero(probability >= 0.5)
    alone = _once(earlier[active]) & _once(later[active])
    kept[active[alone]] = True
    if len(active := active[~alone]) == 0:
        return kept
    if len(active) <= _FEW_LINKS:
        kept[active] = _best_matching(earlier[active], later[active], 2 * probability[active] - 1)
        return kept
    conflict = _components(2 * earlier[active], 2 * later[active] + 1)[2 * earlier[active]]
    order = np.argsort(conflict, kind="stable")
    active, conflict = active[order], conflict[order]
    cuts = np.unique(np.searchsorted(conflict, conflict[::_LINKS_AT_ONCE]))
    for links in np.split(active, cuts[1:]):
        kept[links] = _best_matching(earlier[links], later[links], 2 * probability[links] - 1)
    return kept


def _once(end: np.ndarray) -> np.ndarray:
    return np.bincount(end)[end] == 1


def _best_matching(earlier: np.ndarray, later: np.ndarray, gain: np.ndarray) -> np.ndarray:
    rows, columns = (np.unique(end, return_inverse=True)[1] for end in (earlier, later))
    senders, receivers = np.arange(rows.max() + 1), columns.max() + 1
    if len(gain) <= _FEW_LINKS:
        dense, chosen = np.zeros((len(senders), receivers)), np.full(len(senders), -1)
        dense[rows, columns] = gain
        np.put(chosen, *linear_sum_assignment(dense, maximize=True))
        return chosen[rows] == columns
    # Each sender may instead take a column of its own, for no gain. Costs must not be zero.
    cost = np.concatenate([2 - gain.astype(np.float64), np.full(len(senders), 2.0)])
    places = np.concatenate([rows, senders]), np.concatenate([columns, receivers + senders])
    _, chosen = min_weight_full_bipartite_matching(csr_array((cost, np.array(places, np.int32))))
    return chosen[rows] == columns


def _components(one: np.ndarray, other: np.ndarray, nodes: int | None = None) -> np.ndarray:
    nodes = max(one.max(), other.max()) + 1 if nodes is None else nodes
    adjacency = coo_array((np.ones(len(one), bool), (one, other)), shape=(nodes, nodes))
    return connected_components(adjacency, directed=False)[1]


def track_numbers(earlier: np.ndarray, later: np.ndarray, nodes: int) -> np.ndarray:
    """The track of each of `nodes` detections, given the links that were kept, [N]."""
    return _components(earlier, later, nodes).astype(np.int64)
