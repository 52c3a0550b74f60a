"""Training steps of PyG's layers with graphtraj's aggregations, and with PyG's own."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch_geometric import nn as pyg

from benchmarks import report
from benchmarks.measure import check_same, memory_bandwidth
from benchmarks.scatter import draw_index
from graphtraj import nn

Aggr = Callable[[str], Any]

_SCALERS = ["identity", "amplification", "attenuation"]

# From a width, a histogram of degrees, and what makes an aggregation of its name.
LAYERS: dict[str, Callable[[int, Tensor, Aggr], Any]] = {
    "SAGEConv": lambda width, _, aggr: pyg.SAGEConv(width, width, aggr("mean")),
    "SAGEConv, max": lambda width, _, aggr: pyg.SAGEConv(width, width, aggr("max")),
    "EdgeConv": lambda width, _, aggr: pyg.EdgeConv(
        pyg.MLP([2 * width, width, width], norm=None), aggr("max")
    ),
    "PNAConv": lambda width, degrees, aggr: pyg.PNAConv(
        width, width, [*map(aggr, ["mean", "min", "max", "std"])], _SCALERS, degrees
    ),
}


def our_aggregation(name: str) -> Any:
    return getattr(nn, f"{name.capitalize()}Aggregation")()


def _step(layer: Any, optimizer: Any, x: Tensor, edge_index: Tensor) -> list[Tensor]:
    """The input takes a gradient too, as that of every layer but the first does."""
    optimizer.zero_grad()
    x = x.detach().requires_grad_()
    out = layer(x, edge_index)
    out.square().mean().backward()
    optimizer.step()
    assert x.grad is not None
    return [out, x.grad]


def main(arguments: Sequence[str] | None = None) -> None:
    parser, orders = report.parser(__doc__), ["sorted", "unsorted"]
    add = partial(parser.add_argument, nargs="+")
    add("--layers", choices=LAYERS, default=list(LAYERS), help="of PyG")
    add("--edges", type=int, default=[5_000, 500_000], help="of the graphs")
    add("--orders", choices=orders, default=orders, help="of the edges, by receiver")
    parser.add_argument("--width", type=int, default=64, help="of the features")
    parser.add_argument(
        "--degree", type=int, default=10, help="edges that reach a node, on average"
    )
    options = parser.parse_args(arguments)
    report.set_up(options)

    results = []
    for name, edges, order in product(options.layers, options.edges, options.orders):
        nodes = max(edges // options.degree, 1)
        target = draw_index(edges, nodes, order, "uniform")
        inputs = (
            torch.randn(nodes, options.width),
            torch.stack([torch.randint(nodes, [edges]), target]),
        )
        build = partial(LAYERS[name], options.width, target.bincount(minlength=nodes).bincount())
        layers = {report.OURS: build(our_aggregation), "PyG": build(str)}
        layers["PyG"].load_state_dict(layers[report.OURS].state_dict())
        runs = {
            who: partial(_step, layer, torch.optim.Adam(layer.parameters(), fused=True), *inputs)
            for who, layer in layers.items()
        }
        check_same(runs[report.OURS](), runs["PyG"](), 1e-2, f"PyG's {name}")
        case = {"layer": name, "edges": edges, "order": order}
        results.append(report.compare(case, runs, options.rounds))
    by = ["layer", "edges", "order"]
    report.write("aggregations", results, options.out, memory_bandwidth(), "edges", by)


if __name__ == "__main__":
    main()
