"""One step of a stack of cells, in the order and along the links of a `MemoryFlow`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import Module, ModuleList

from graphtraj.graphs.grid import narrowed
from graphtraj.graphs.memory_flow import FRAME, MemoryFlow
from graphtraj.nn.cell import Cell
from graphtraj.nn.grid_conv import Edges

State = Mapping[tuple[int, str], Tensor]  # by layer and name


class Step(NamedTuple):
    """The top layer's output, what the next step reads, and each layer's increments if asked."""

    output: Tensor
    state: State
    increments: list[tuple[Tensor, ...]]


class RecurrentStack(Module):
    """Message passing over layers: each cell reads the states that its links bring.

    Args:
        cells: One for each layer of the flow.
        flow: The links between them.

    Shapes:
        - **input:** a frame :math:`(*, N, F_{in})`, a graph as for `GridConv` with the edge types
          of the largest kernel, and the `state` of the step before
        - **output:** a `Step`
    """

    def __init__(self, cells: Sequence[Cell], flow: MemoryFlow) -> None:
        super().__init__()
        if len(cells) != len(flow):
            raise ValueError(f"the flow has {len(flow)} layers, but there are {len(cells)} cells")
        for link in flow.links:
            given = ("x",) if link.source == FRAME else cells[link.source].states
            if link.state not in given or link.port not in ("x", *cells[link.target].states):
                raise ValueError(f"the cells have no such state or port: {link}")
        self.cells: Any = ModuleList(cells)
        self.flow, self.kernel_size = flow, max(cell.kernel_size for cell in cells)

    def reset_parameters(self) -> None:
        for cell in self.cells:
            cell.reset_parameters()

    def forward(
        self,
        x: Tensor,
        edge_index: Edges,
        edge_type: Tensor | None = None,
        state: State | None = None,
        increments: bool = False,
    ) -> Step:
        now, written = {(FRAME, "x"): x}, []
        for layer, cell in enumerate(self.cells):
            ports: dict[str, Any] = {"increments": True} if increments else {}
            for link in self.flow.links:
                sent = ((state or {}) if link.lag else now).get((link.source, link.state))
                if link.target == layer and sent is not None:
                    ports[link.port] = ports[link.port] + sent if link.port in ports else sent
            if "x" not in ports:
                ports["x"] = x.new_zeros(*x.shape[:-1], cell.in_channels)
            graph: Any = edge_index, edge_type
            if edge_type is not None and cell.kernel_size < self.kernel_size:
                graph = narrowed(graph[0], edge_type, self.kernel_size, cell.kernel_size)
            results = cell(ports.pop("x"), *graph, **ports)
            now.update({(layer, name): results[at] for at, name in enumerate(cell.states)})
            written.append(results[len(cell.states) :])
        kept = [(link.source, link.state) for link in self.flow.links if link.lag]
        return Step(results[0], {key: now[key] for key in kept}, written)
