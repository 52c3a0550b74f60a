"""Any graph as a networkx graph."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from torch import Tensor
from torch_geometric.data import Data

if TYPE_CHECKING:
    import networkx


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _column(data: Data, name: str) -> list[Any]:
    """A value for each node or edge. Those of an index lie along its last dimension."""
    if hasattr(values := data[name], "swapaxes"):
        return values.swapaxes(data.__cat_dim__(name, values), 0).tolist()
    return list(map(_plain, values))


def _by_item(data: Data, names: list[str], count: int) -> Iterable[dict[str, Any]]:
    """The attributes of each node or edge. PyG's own export converts each value by itself."""
    rows = zip(*(_column(data, name) for name in names), strict=True) if names else [()] * count
    return (dict(zip(names, row, strict=True)) for row in rows)


def to_networkx(data: Data) -> networkx.DiGraph:
    """A directed graph with all of `data`'s node, edge and graph attributes, as Python values.

    Parallel edges give a `MultiDiGraph`, so that none is lost.
    """
    import networkx

    names = [name for name in data.keys() if name not in ("edge_index", "num_nodes")]  # noqa: SIM118
    of_edges = [name for name in names if data.is_edge_attr(name)]
    of_nodes = [name for name in names if name not in of_edges and data.is_node_attr(name)]
    nodes = data.num_nodes or 0
    source, target = Tensor(2, 0).long() if data.edge_index is None else data.edge_index
    is_parallel = len((source * nodes + target).unique()) < len(source)
    graph = networkx.MultiDiGraph() if is_parallel else networkx.DiGraph()
    graph.graph |= {name: _plain(data[name]) for name in names if name not in of_edges + of_nodes}
    graph.add_nodes_from(enumerate(_by_item(data, of_nodes, nodes)))
    graph.add_edges_from(
        zip(source.tolist(), target.tolist(), _by_item(data, of_edges, len(source)), strict=True)
    )
    return graph
