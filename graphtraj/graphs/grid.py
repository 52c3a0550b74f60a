"""The graph of a regular grid, and edge types that carry its weights over to other graphs."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.data import Data


def stencil_radius(kernel_size: int) -> int:
    """How far a square of `kernel_size` cells reaches from its centre."""
    if not isinstance(kernel_size, int) or kernel_size < 1 or kernel_size % 2 == 0:
        raise ValueError(f"kernel_size must be odd and positive, not {kernel_size!r}")
    return kernel_size // 2


@dataclass(frozen=True)
class GridGraph:
    """Cells in `height` rows of `width`, numbered row by row.

    Each cell receives from the k x k square around it. The sender that lies `dy` rows below and
    `dx` columns to the right gives an edge of type `(dy + r) * k + (dx + r)`, with r = k // 2.
    Layers take a `GridGraph` in place of `edge_index`, and then never list its edges.
    """

    height: int
    width: int

    @property
    def num_nodes(self) -> int:
        return self.height * self.width

    def pos(self, device: torch.device | None = None) -> Tensor:
        """Each cell's column and row, [N, 2]."""
        cells = torch.arange(self.num_nodes, device=device)
        return torch.stack([cells % self.width, cells // self.width], dim=1)

    def edges(self, kernel_size: int, device: torch.device | None = None) -> tuple[Tensor, Tensor]:
        """`edge_index` [2, E] and `edge_type` [E], sorted by receiver."""
        radius = stencil_radius(kernel_size)
        dx, dy = (GridGraph(kernel_size, kernel_size).pos(device) - radius).t()
        rows = torch.arange(self.height, device=device).view(-1, 1, 1) + dy
        columns = torch.arange(self.width, device=device).view(-1, 1) + dx
        is_inside = (rows >= 0) & (rows < self.height) & ((columns >= 0) & (columns < self.width))
        target, kind = is_inside.flatten(0, 1).nonzero().unbind(1)
        edge_index = target.repeat(2, 1)
        edge_index[0] += (dy * self.width + dx).gather(0, kind)
        return edge_index, kind.contiguous()

    def to_data(self, kernel_size: int) -> Data:
        """With `edge_index`, `edge_type` and `pos`. Its `subgraph(mask)` is a masked domain."""
        edge_index, edge_type = self.edges(kernel_size)
        return Data(
            edge_index=edge_index,
            edge_type=edge_type,
            pos=self.pos().float(),
            num_nodes=self.num_nodes,
        )


def direction_types(
    pos: Tensor, edge_index: Tensor, kernel_size: int = 3, spacing: float = 1.0
) -> Tensor:
    """For the edges of any graph, the type of the nearest offset in a `GridGraph`'s stencil, [E].

    A loop is the centre. Any other sender goes to the ring of the stencil that its distance, in
    units of `spacing`, comes closest to. So with a kernel of 3, only the direction counts.

    Args:
        pos: [N, 2], with x along a grid's rows and y towards its later rows.
    """
    radius = stencil_radius(kernel_size)
    offset = (pos[edge_index[0]] - pos[edge_index[1]]) / spacing
    distance = offset.abs().amax(1, keepdim=True)
    ring = distance.round().clamp(min=1).clamp(max=radius)
    dx, dy = (offset / distance.where(distance > 0, 1) * ring).round().long().t() + radius
    return dy * kernel_size + dx


def refuse_smaller_stencil(edge_index: Tensor, edge_type: Tensor, kernel_size: int) -> None:
    """Such types would silently stand for other offsets. They show in the loops, which are the
    centre of their stencil."""
    if edge_type.shape != edge_index.shape[1:]:
        return
    loops = edge_type[edge_index[0] == edge_index[1]].unique().tolist()
    for size in range(3, kernel_size, 2):
        if loops == [size**2 // 2] and edge_type.max() < size**2:
            raise ValueError(f"edge_type is for a kernel_size of {size}, not {kernel_size}")


def narrowed(
    edge_index: Tensor, edge_type: Tensor, kernel_size: int, smaller: int
) -> tuple[Tensor, Tensor]:
    """The edges that lie within a `smaller` stencil, with their types in it."""
    margin = (kernel_size - smaller) // 2
    row, column = edge_type // kernel_size - margin, edge_type % kernel_size - margin
    within = (row >= 0) & (row < smaller) & (column >= 0) & (column < smaller)
    return edge_index[:, within], (row * smaller + column)[within]


def upstream_edges(velocity: Tensor) -> tuple[Tensor, Tensor]:
    """Links each cell to the four around the point from which its contents came a step ago.

    Args:
        velocity: Cells a step, to the right and downwards, [B, 2, H, W].

    Returns:
        `edge_index` [2, E] over all B * H * W cells, and bilinear weights [E]. Those of a cell sum
        to less than 1 where its contents came from beyond the border.
    """
    (images, _, height, width), device = velocity.shape, velocity.device
    origin = GridGraph(height, width).pos(device) - velocity.flatten(2).mT
    corners = origin.floor().unsqueeze(2) + GridGraph(2, 2).pos(device)
    weight = (1 - (corners - origin.unsqueeze(2)).abs()).prod(3)
    x, y = corners.long().unbind(3)
    is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    first = torch.arange(images, device=device).view(-1, 1, 1) * (height * width)
    target = torch.arange(images * height * width, device=device).view(images, -1, 1).expand_as(x)
    return torch.stack([(first + y * width + x)[is_inside], target[is_inside]]), weight[is_inside]
