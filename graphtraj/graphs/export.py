"""Any graph as a networkx graph."""

from typing import TYPE_CHECKING

from torch import Tensor
from torch_geometric import utils
from torch_geometric.data import Data

if TYPE_CHECKING:
    import networkx


def to_networkx(data: Data) -> "networkx.DiGraph":
    """A directed graph with all of `data`'s node, edge and graph attributes, as Python values.

    Parallel edges give a `MultiDiGraph`, so that none is lost.
    """
    plain = Data(num_nodes=data.num_nodes)
    for name, value in data.items():
        plain[name] = value.detach().cpu() if isinstance(value, Tensor) else value
    if plain.edge_index is None:
        plain.edge_index = Tensor(2, 0).long()
    names = [name for name in data.keys() if name not in ("edge_index", "num_nodes")]  # noqa: SIM118
    of_edges = [name for name in names if plain.is_edge_attr(name)]
    of_nodes = [name for name in names if name not in of_edges and plain.is_node_attr(name)]
    of_graph = [name for name in names if name not in of_edges + of_nodes]
    source, target = plain.edge_index
    parallel = len((source * (plain.num_nodes or 0) + target).unique()) < plain.num_edges
    return utils.to_networkx(plain, of_nodes, of_edges, of_graph, to_multi=parallel)
