"""Messages between the cells of a regular grid, which need no list of edges."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from graphtraj.ops import reference
from graphtraj.ops.backends import all_run_on_kernels
from graphtraj.ops.checks import check_shapes
from graphtraj.ops.cpu import conv as cpu_conv

_FEW_CELLS = 128


def _by_patches(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """For a few cells, copying each one's patch takes less than laying the weights out anew."""
    size = reference.kernel_size(weight)
    patches = pad(x, (0, 0, *[size // 2] * 4)).unfold(1, size, 1).unfold(2, size, 1)
    return patches.movedim(3, -1).flatten(3) @ weight.flatten(0, 1) + bias


def grid_conv(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`out[b, y, x] = bias + sum over (i, j) of x[b, y + i - r, x + j - r] @ weight[i * k + j]`,
    with r = k // 2 and zeros beyond the border: `conv2d` with the channels last.

    On the CPU, all but tiny layers with k of 3 or 5 run in Winograd's basis, and so does 7 on large
    grids. There a NaN or an infinity spoils whole tiles of outputs, and rounding errors scale with
    the values near a tile.

    Args:
        x: [B, H, W, I].
        weight: One matrix for each offset of a k x k square, [k * k, I, O], with k odd.
        bias: [O].

    Returns:
        [B, H, W, O].
    """
    if x.dim() != 4 or weight.dim() != 3 or reference.kernel_size(weight) ** 2 != len(weight):
        raise ValueError(
            "x and weight must have shapes [B, H, W, I] and [k * k, I, O] with k odd, "
            f"not {list(x.shape)} and {list(weight.shape)}"
        )
    kinds, _, outputs = weight.shape
    terms = [x, weight, weight.new_zeros(outputs) if bias is None else bias]
    expected = [("weight", (kinds, x.shape[3], outputs)), ("bias", (outputs,))]
    check_shapes(expected, terms[1:], x.device)
    if (
        x.dtype == weight.dtype == terms[2].dtype
        and not torch.is_autocast_enabled("cpu")
        and all_run_on_kernels(terms)
    ):
        if cpu_conv.pays(x, weight):
            return cpu_conv.grid_conv(terms)
        if 0 < x.shape[:3].numel() < _FEW_CELLS:
            return _by_patches(*terms)
    return reference.grid_conv(terms)
