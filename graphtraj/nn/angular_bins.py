"""SocialCircle's aggregation."""

import math

from torch import Tensor
from torch_geometric.nn import Aggregation

from graphtraj import ops
from graphtraj.ops.checks import accumulating_type
from graphtraj.ops.geometry import sector_of
from graphtraj.ops.reference import index_of_segments


class AngularBinAggregation(Aggregation):
    r"""Reduces each group's rows apart in each of :math:`B` equal sectors, and concatenates them.

    .. math::
        \mathrm{out}_b = \mathrm{mean} \{ \mathbf{x}_e :
            \lfloor (\theta_e \bmod 2 \pi) B / 2 \pi \rfloor = b \}

    An empty sector gives zeros. The angles, in radians, are the keyword argument `angle` or else
    the last channel of `x`, so any layer whose messages end in an angle can take this as `aggr`.

    Args:
        bins: :math:`B`.
        reduce: `"mean"`, `"sum"`, `"min"` or `"max"`.

    Shapes:
        - **input:** rows :math:`(E, F)`, groups :math:`(E)`, angles :math:`(E)`
        - **output:** :math:`(N, B \cdot F)`
    """

    def __init__(self, bins: int = 8, reduce: str = "mean") -> None:
        super().__init__()
        if bins < 1:
            raise ValueError(f"bins must be at least 1, not {bins}")
        self.bins, self.reduction = bins, reduce

    def forward(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int | None = None,
        dim: int = -2,
        angle: Tensor | None = None,
    ) -> Tensor:
        self.assert_two_dimensional_input(x, dim)
        assert dim_size is not None  # `Aggregation.__call__` fills it in
        if index is None:
            assert ptr is not None
            index = index_of_segments(ptr, x.shape[0])
            inside = index < dim_size
            x, index, angle = x[inside], index[inside], None if angle is None else angle[inside]
        angle = x[:, -1] if angle is None else angle
        angle = angle.to(accumulating_type(angle.dtype))
        # 2π itself is what rounding makes of an angle just below it, and stays in the last sector.
        angle = angle.where(angle == math.tau, angle % math.tau)
        index = self.bins * index + sector_of(angle, self.bins)
        out = ops.scatter(x, index, dim_size=self.bins * dim_size, reduce=self.reduction)
        return out.view(dim_size, self.bins * x.shape[1])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.bins}, reduce={self.reduction})"
