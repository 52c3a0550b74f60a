"""SocialCircle: an agent's neighbours by direction, fused with its own steps."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.resolver import activation_resolver

from graphtraj import ops
from graphtraj.nn.angular_bins import AngularBinAggregation
from graphtraj.nn.fusion import is_circle_fusable, must_propagate
from graphtraj.nn.linear import WideLinear
from graphtraj.nn.mlp import total_channels
from graphtraj.nn.scenes import edges_of, senders_first, senders_of
from graphtraj.ops.geometry import polar

_STILL = 1e-4  # keeps a relative speed finite


def net_displacement(history: Tensor) -> Tensor:
    """From each agent's first position that is not NaN to its last: [N, T, 2] to [N, 2]."""
    first = history[:, :, 0].isnan().byte().argmin(1)
    return history[:, -1] - history.take_along_dim(first.view(-1, 1, 1), 1).squeeze(1)


class SocialCircleConv(MessagePassing):
    r"""The interaction module of `"SocialCircle: Learning the Angle-based Social Interaction
    Representation for Pedestrian Trajectory Prediction" <https://arxiv.org/abs/2310.05370>`_.

    .. math::
        \mathbf{m}_{i,n} &= \mathrm{mean}_{j \in \mathcal{N}(i):\, \lfloor S \theta_{ij} / 2\pi
            \rfloor = n} [\|\mathbf{p}_j^T - \mathbf{p}_j^1\|,\,
            \|\mathbf{p}_j^T - \mathbf{p}_i^T\|,\, \theta_{ij}]

        \mathbf{x}'_{i,t} &= \tanh(\mathbf{W} [\mathbf{x}_{i,t}, \mathrm{MLP}(\mathbf{m}_{i,t})]
            + \mathbf{b})

    :math:`\theta_{ij}` is the direction from :math:`i` to :math:`j` at the last step. An empty
    sector has :math:`\mathbf{m} = 0`, and steps beyond the :math:`S` sectors get zeros for the
    MLP's output. Without an `edge_index`, :math:`\mathcal{N}(i)` is the whole scene of :math:`i`,
    itself included, and its pairs are never stored. A history may begin with NaN.

    Args:
        in_channels: Size of a step's features, or -1 to take it from the first input.
        out_channels: Size of a step's new features.
        sectors: :math:`S`, at most the number of steps.
        hidden_channels: Size of the MLP's layers.
        act: The MLP's last activation. The authors' code has `"relu"`.
        pad_components: Pad :math:`\mathbf{m}` with zeros, not its embedding, as their code does.
        eps: Added to the number of agents in a mean. Their code has 1e-4.
        swap_axes: Measure :math:`\pi / 2 - \theta`, as their PyTorch port does.
        relative_speed: Divide a neighbour's speed by the agent's own.
        heading_difference: Add the difference of the headings as a fourth component. This stores
            the pairs.
        **kwargs: Further arguments of `MessagePassing`.

    Shapes:
        - **input:** step features :math:`(N, T', F_{in})`, positions :math:`(N, T, 2)`,
          and edge indices :math:`(2, E)` or scenes :math:`(N)`
        - **output:** step features :math:`(N, T', F_{out})`
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int = 64,
        sectors: int = 8,
        hidden_channels: int = 64,
        act: str = "tanh",
        pad_components: bool = False,
        eps: float = 0.0,
        swap_axes: bool = False,
        relative_speed: bool = False,
        heading_difference: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(aggr=AngularBinAggregation(sectors, "sum"), **kwargs)
        self.in_channels, self.out_channels, self.sectors = in_channels, out_channels, sectors
        self.pad_components, self.eps, self.swap_axes = pad_components, eps, swap_axes
        self.relative_speed, self.heading_difference = relative_speed, heading_difference
        self.embedding = torch.nn.Sequential(
            WideLinear(3 + heading_difference, hidden_channels),
            torch.nn.ReLU(),
            WideLinear(hidden_channels, hidden_channels),
            activation_resolver(act),
        )
        self.lin = WideLinear(total_channels(in_channels, hidden_channels), out_channels)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for lin in (self.embedding[0], self.embedding[2], self.lin):
            lin.reset_parameters()  # type: ignore[operator]

    def forward(
        self,
        x: Tensor,
        history: Tensor,
        edge_index: Tensor | None = None,
        batch: Tensor | None = None,
        heading: Tensor | None = None,
    ) -> Tensor:
        """`heading` [N], in radians, is where each agent's first sector begins. By default 0."""
        return self.join(x, self.components(history, edge_index, batch, heading))

    def components(
        self,
        history: Tensor,
        edge_index: Tensor | None = None,
        batch: Tensor | None = None,
        heading: Tensor | None = None,
    ) -> Tensor:
        """Each sector's mean speed, distance and direction: the meta components, [N, S, 3]."""
        if history.dim() != 3 or history.shape[2] != 2 or history.shape[1] == 0:
            raise ValueError(f"history must have shape [N, T, 2], not {list(history.shape)}")
        pos, moved = history[:, -1], net_displacement(history)
        heading = pos.new_zeros(pos.shape[0]) if heading is None else heading
        if self.swap_axes:
            pos, heading = pos.flip(1), -heading
        speed = torch.linalg.vector_norm(moved, dim=1, keepdim=True)
        if self.heading_difference or must_propagate(self, SocialCircleConv):
            course = polar(moved, 0)[1].unsqueeze(1)
            edge_index = edges_of(pos, edge_index, batch)
            source, target = senders_first(edge_index, self.flow)
            distance, angle = polar(pos[source] - pos[target], heading[target])
            # propagate_type: (speed: Tensor, course: Tensor, distance: Tensor, angle: Tensor)
            sums = self.propagate(
                edge_index, speed=speed, course=course, distance=distance, angle=angle
            )
        else:
            senders = senders_of(pos, edge_index, batch)
            sums = ops.sector_sum(speed, pos, senders, self.sectors, heading=heading)
        if self.relative_speed:
            own = speed.unsqueeze(1) + _STILL
            sums = torch.cat([(sums[..., :1] + _STILL * sums[..., -1:]) / own, sums[..., 1:]], 2)
        return sums[..., :-1] / (sums[..., -1:].detach().clamp(min=1) + self.eps)

    def join(self, x: Tensor, components: Tensor) -> Tensor:
        """Embed sector t of `components`, and fuse it with step t of `x`."""
        if x.dim() != 3 or x.shape[0] != components.shape[0] or x.shape[1] < self.sectors:
            raise ValueError(
                f"x must have shape [{components.shape[0]}, T, F], with a step for each of the "
                f"{self.sectors} sectors, not {list(x.shape)}"
            )
        components, padding = components.to(x.dtype), (0, 0, 0, x.shape[1] - self.sectors)
        components = pad(components, padding) if self.pad_components else components
        if components.shape[1] == x.shape[1] and is_circle_fusable(self.embedding, self.lin):
            lins: Any = self.embedding[0], self.embedding[2], self.lin
            layers = [(lin.weight, lin.bias) for lin in lins]
            rows = ops.circle_mlp(x.flatten(0, 1), components.flatten(0, 1), *layers)
            return rows.unflatten(0, x.shape[:2])
        circle = self.embedding(components)
        circle = circle if circle.shape[1] == x.shape[1] else pad(circle, padding)
        return self.lin(torch.cat([x, circle], dim=2)).tanh()

    def message(
        self, speed_j: Tensor, course_i: Tensor, course_j: Tensor, distance: Tensor, angle: Tensor
    ) -> Tensor:
        turned = [(course_j - course_i) % math.tau] if self.heading_difference else []
        place = torch.stack([distance, angle], dim=1)
        return torch.cat([speed_j, place, *turned, torch.ones_like(speed_j)], dim=1)

    def aggregate(self, inputs: Tensor, index: Tensor, angle: Tensor, dim_size: int) -> Tensor:
        sums = self.aggr_module(inputs, index, dim_size=dim_size, angle=angle)
        return sums.view(dim_size, self.sectors, inputs.shape[1])

    def __repr__(self) -> str:
        sizes = f"{self.in_channels}, {self.out_channels}, sectors={self.sectors}"
        return f"{type(self).__name__}({sizes})"
