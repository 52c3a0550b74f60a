"""Differentiable primitives for graphs: threaded kernels on the CPU, plain torch elsewhere."""

from graphtraj.ops.backends import backend
from graphtraj.ops.binning import grid_sum, sector_sum
from graphtraj.ops.circle import circle_mlp
from graphtraj.ops.messages import SortedRows, edge_mlp, gather_scatter, sort_rows
from graphtraj.ops.recurrence import gated_memory, lstm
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
from graphtraj.ops.senders import Senders
from graphtraj.ops.stencil import grid_conv
from graphtraj.ops.warping import warp_mix

__all__ = [
    "Senders",
    "SortedRows",
    "backend",
    "circle_mlp",
    "edge_mlp",
    "gated_memory",
    "gather_scatter",
    "grid_conv",
    "grid_sum",
    "lstm",
    "scatter",
    "scatter_add",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_softmax",
    "scatter_sum",
    "sector_sum",
    "segment_csr",
    "sort_rows",
    "warp_mix",
]
