"""The Triton kernels. Each function here does what its namesake in `reference` does.

Triton is imported only with this package. With `TRITON_INTERPRET=1`, it runs on CPU tensors.
"""

from graphtraj.ops.gpu.bins import binned_sum
from graphtraj.ops.gpu.edge_mlp import edge_mlp
from graphtraj.ops.gpu.gates import gated_memory, lstm
from graphtraj.ops.gpu.gather_scatter import gather_scatter
from graphtraj.ops.gpu.pooling import max_over_senders
from graphtraj.ops.gpu.reduction import reduce
from graphtraj.ops.gpu.softmax import softmax

__all__ = [
    "binned_sum",
    "edge_mlp",
    "gated_memory",
    "gather_scatter",
    "lstm",
    "max_over_senders",
    "reduce",
    "softmax",
]
