"""Differentiable primitives for graphs: threaded kernels on the CPU, plain torch elsewhere."""

from graphtraj.ops.backends import backend
from graphtraj.ops.messages import SortedRows, edge_mlp, gather_scatter, sort_rows
from graphtraj.ops.scattering import (
    scatter,
    scatter_add,
    scatter_max,
    scatter_mean,
    scatter_min,
    scatter_softmax,
    scatter_sum,
    segment_csr,
)

__all__ = [
    "SortedRows",
    "backend",
    "edge_mlp",
    "gather_scatter",
    "scatter",
    "scatter_add",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_softmax",
    "scatter_sum",
    "segment_csr",
    "sort_rows",
]
