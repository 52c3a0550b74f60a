"""PyG's aggregations on the kernels of `graphtraj.ops`, for the `aggr=` of any layer.

Each is a subclass of its namesake, with the same arguments, state dict and values. Of tied
extremes the first takes the whole gradient, where PyG shares it out.

Example:
    >>> SAGEConv(64, 64, aggr=MeanAggregation())
    >>> PNAConv(64, 64, [MeanAggregation(), StdAggregation()], ["identity"], degree_histogram)
"""

from torch import Tensor
from torch_geometric.nn import aggr

from graphtraj import ops
from graphtraj.ops.reference import index_of_segments


class _OnKernels(aggr.Aggregation):
    """Replaces `reduce`, in which PyG's aggregations do all their grouping."""

    def reduce(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int | None = None,
        dim: int = -2,
        reduce: str = "sum",
    ) -> Tensor:
        if not x.is_floating_point():  # PyG's mean of integers is a float, where ours rounds down
            return super().reduce(x, index, ptr, dim_size, dim, reduce)
        return ops.scatter(x, index, dim, dim_size, reduce, ptr=ptr if index is None else None)

    def __str__(self) -> str:
        # `MessagePassing` keeps this as its `aggr`. Only under PyG's own name does a layer go on
        # multiplying by a sparse adjacency matrix, which stores no message for each edge. That
        # passes this module by, so a subclass, which may compute something else, gets no such name.
        return vars(type(self)).get("name", repr(self))


class SumAggregation(_OnKernels, aggr.SumAggregation):
    r"""In place of `aggr="sum"`: :math:`\sum_j \mathbf{x}_j`.

    Shapes:
        - **input:** rows :math:`(*, E, F)`, and `index` :math:`(E)` or `ptr` :math:`(N + 1)`
        - **output:** :math:`(*, N, F)`, with zeros for an empty group
    """

    name = "sum"


class MeanAggregation(_OnKernels, aggr.MeanAggregation):
    r"""In place of `aggr="mean"`: :math:`\frac{1}{n} \sum_j \mathbf{x}_j`."""

    name = "mean"


class MinAggregation(_OnKernels, aggr.MinAggregation):
    r"""In place of `aggr="min"`: :math:`\min_j \mathbf{x}_j`."""

    name = "min"


class MaxAggregation(_OnKernels, aggr.MaxAggregation):
    r"""In place of `aggr="max"`: :math:`\max_j \mathbf{x}_j`."""

    name = "max"


class VarAggregation(_OnKernels, aggr.VarAggregation):
    r"""In place of `aggr="var"`: :math:`\mathrm{mean}(\mathbf{x}^2) - \mathrm{mean}(\mathbf{x})^2`.

    Args:
        semi_grad: Whether the first term gives no gradient.
    """

    name = "var"


class StdAggregation(_OnKernels, aggr.StdAggregation):
    r"""In place of `aggr="std"`: the root of the variance, or 0 up to a variance of 1e-5.

    Args:
        semi_grad: As in `VarAggregation`.
    """

    name = "std"

    def __init__(self, semi_grad: bool = False) -> None:
        super().__init__(semi_grad)
        self.var_aggr = VarAggregation(semi_grad)


class SoftmaxAggregation(_OnKernels, aggr.SoftmaxAggregation):
    r"""In place of `aggr="softmax"`:
    :math:`\sum_j \mathrm{softmax}_j(t \mathbf{x}_j) \odot \mathbf{x}_j`.

    Args:
        t: The inverse temperature.
        learn: Whether `t` is trained.
        semi_grad: Whether the softmax gives no gradient.
        channels: Above 1, each of so many channels learns its own `t`.
    """

    name = "softmax"

    def forward(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int | None = None,
        dim: int = -2,
    ) -> Tensor:
        if not x.is_floating_point():
            return super().forward(x, index, ptr, dim_size, dim)
        assert dim_size is not None  # `Aggregation.__call__` fills it in
        if self.channels != 1:
            self.assert_two_dimensional_input(x, dim)
        groups, size = index, dim_size
        if groups is None:
            assert ptr is not None
            groups, size = index_of_segments(ptr, x.shape[dim]), dim_size + 1
        scores = x * self.t if self.learn or self.t != 1 else x
        weight = ops.scatter_softmax(
            scores.detach() if self.semi_grad else scores, groups, dim, size
        )
        return self.reduce(x * weight, index, ptr, dim_size, dim)
