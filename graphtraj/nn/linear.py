"""A linear layer for large products."""

from torch import Tensor
from torch_geometric.nn import Linear

from graphtraj.ops.linear import wide_linear


class WideLinear(Linear):
    """PyG's `Linear`, on `wide_linear`."""

    def forward(self, x: Tensor) -> Tensor:
        return wide_linear(x, self.weight, self.bias)
