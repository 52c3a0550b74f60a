"""The graph over (step, layer) along which a recurrent stack hands on its states."""

from collections.abc import Container, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch_geometric.data import HeteroData

from graphtraj.graphs.grid import GridGraph

if TYPE_CHECKING:
    import networkx

FRAME = -1  # the layer that holds each step's input, as its state "x"

_COLOURS = {"x": "grey", "h": "tab:blue", "c": "tab:green", "m": "tab:orange", "z": "tab:purple"}


class Link(NamedTuple):
    """In every step, `target` takes as its argument `port` the `state` that `source` gave `lag`
    steps before, which is 0 or 1."""

    source: int
    state: str
    target: int
    port: str
    lag: int = 0


class MemoryFlow:
    """Which layer reads which state. A `RecurrentStack` runs from these links alone.

    Links into the same port are summed, and a port without a sender reads zeros.

    Args:
        num_layers: Of LSTM cells.
        kind: In `"stacked"` (ConvLSTM), H and C run along time and H upward. `"zigzag"` (PredRNN)
            adds M, which climbs the layers and passes from the top to the next step's bottom.
            `"highway"` (PredRNN++) also puts a further layer, with the state Z, above the first.
    """

    def __init__(self, num_layers: int, kind: str = "zigzag") -> None:
        if kind not in ("stacked", "zigzag", "highway"):
            raise ValueError(f"kind must be 'stacked', 'zigzag' or 'highway', not {kind!r}")
        if num_layers < 1 + (kind == "highway"):
            raise ValueError(f"a {kind} flow cannot have {num_layers} layers")
        outputs = ["h"] * num_layers  # what each layer hands upward
        if kind == "highway":
            outputs.insert(1, "z")
        cells = [layer for layer, state in enumerate(outputs) if state == "h"]
        links = [Link(below - 1, s, below, "x") for below, s in enumerate(["x", *outputs[:-1]])]
        for layer, output in enumerate(outputs):
            links += [Link(layer, s, layer, s, 1) for s in ("hc" if output == "h" else "z")]
        if kind != "stacked":
            pairs = zip(cells[-1:] + cells[:-1], cells, strict=True)
            links += [Link(below, "m", layer, "m", int(layer == 0)) for below, layer in pairs]
        self.links = tuple(links)

    @classmethod
    def from_links(cls, links: Iterable[Link]) -> Self:
        """Any other flow. Within a step, states may only pass to higher layers."""
        flow = cls(1)
        flow.links = tuple(Link(*link) for link in links)
        for link in flow.links:
            is_causal = link.lag == 1 or (link.lag == 0 and link.source < link.target)
            if not (is_causal and FRAME <= link.source < len(flow) and link.target >= 0):
                raise ValueError(f"{link} must have a lag of 1, or lead up to a higher layer")
        return flow

    def __len__(self) -> int:
        """The number of layers, a highway included."""
        return max(link.target for link in self.links) + 1

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} layers, {len(self.links)} links)"

    def _unrolled(self, steps: int) -> list[tuple[int, Link]]:
        return [(step, link) for step in range(steps) for link in self.links if step >= link.lag]

    def to_networkx(self, steps: int) -> networkx.MultiDiGraph:
        """Nodes are `(step, layer)`, with the frames as layer -1. Edges have `state` and `port`."""
        import networkx

        graph = networkx.MultiDiGraph()
        for step, link in self._unrolled(steps):
            ends = (step - link.lag, link.source), (step, link.target)
            graph.add_edge(*ends, state=link.state, port=link.port)
        return graph

    def expand(
        self, steps: int, graph: Any, kernel_size: int = 3, pointwise: Container[str] = ("c",)
    ) -> HeteroData:
        """The flow over every cell of a `GridGraph` or a `Data` with `edge_type`.

        Node `(step * (len(self) + 1) + layer + 1) * N + cell` has `step`, `layer` and `cell`. The
        edges of each state are a relation `("unit", state, "unit")`, with the `edge_type` of the
        stencil edge that they follow. The `pointwise` states follow only the loops: an
        `STLSTMCell` does not convolve the C that it receives.
        """
        graph = graph.to_data(kernel_size) if isinstance(graph, GridGraph) else graph
        cells, layers, data = graph.num_nodes, len(self) + 1, HeteroData()
        units = data["unit"]
        units.num_nodes = steps * layers * cells
        units.step, units.layer, units.cell = torch.cartesian_prod(
            torch.arange(steps), torch.arange(FRAME, len(self)), torch.arange(cells)
        ).t()
        starts: dict[str, list[list[int]]] = {}
        for step, link in self._unrolled(steps):
            ends = (step - link.lag) * layers + link.source + 1, step * layers + link.target + 1
            starts.setdefault(link.state, []).append([end * cells for end in ends])
        for state, pairs in starts.items():
            edges = data["unit", state, "unit"]
            kept = (graph.edge_index[0] == graph.edge_index[1]) | (state not in pointwise)
            shifted = torch.tensor(pairs).t().unsqueeze(2) + graph.edge_index[:, None, kept]
            edges.edge_index = shifted.flatten(1)
            edges.edge_type = graph.edge_type[kept].repeat(len(pairs))
        return data

    def draw(self, axes: Any, steps: int = 4) -> None:
        """Draw on matplotlib `axes`, with time to the right and a colour for each state."""
        import networkx

        graph = self.to_networkx(steps)
        pos = {node: node for node in graph}
        networkx.draw_networkx_nodes(
            graph, pos, ax=axes, node_color="white", edgecolors="black", node_size=350
        )
        states = dict.fromkeys(link.state for link in self.links)
        for state in states:
            colour = _COLOURS.get(state, "black")
            networkx.draw_networkx_edges(
                graph,
                pos,
                [edge[:2] for edge in graph.edges(data="state") if edge[2] == state],
                ax=axes,
                edge_color=colour,
                node_size=350,
                connectionstyle=f"arc3,rad={0.25 if state == 'c' else -0.12 * (state == 'm')}",
            )
            axes.plot([], [], color=colour, label=state.upper())
        axes.tick_params(left=True, bottom=True, labelleft=True, labelbottom=True)
        axes.set_yticks(range(FRAME, len(self)), ["frame", *map(str, range(len(self)))])
        axes.set(xticks=range(steps), xlabel="step", ylabel="layer")
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(states), frameon=False)
