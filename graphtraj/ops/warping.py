"""Moves and mixes the channels of an image, as a coarse grid of cells directs."""

from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.backends import all_run_on_kernels, wants_gradient
from graphtraj.ops.checks import accumulating_type, check_shapes
from graphtraj.ops.cpu import warp as cpu_warp


def warp_mix(images: Tensor, cells: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """`out(p) = b(p) + sum over k of a_k(p) * images_k(p - d(p))`, all read bilinearly, and with
    the border's values beyond it. The CPU stores no a, b or d for a pixel, unless gradients are
    wanted for more than the cells.

    Args:
        images: [B, H, W, K].
        cells: L coarser grids over the same area, of d (in pixels, x and y), b and a:
            [B, L, h, w, 3 + K].
        rows, columns: Of the points p, in pixels, [R] and [S]. They need not be whole.

    Returns:
        [B, L, R, S].
    """
    if images.dim() != 4 or cells.dim() != 5 or 0 in (*images.shape[1:], *cells.shape[2:4]):
        raise ValueError("images and cells must be [B, H, W, K] and [B, L, h, w, 3 + K], not empty")
    expected = [
        ("cells", (len(images), *cells.shape[1:4], 3 + images.shape[3])),
        ("rows", (rows.numel(),)),
        ("columns", (columns.numel(),)),
    ]
    check_shapes(expected, [cells, rows, columns], images.device)
    dtype = accumulating_type(images.dtype)
    cells, *given = (term.to(dtype) for term in (cells, images, rows, columns))
    is_fused = not wants_gradient(given) and all_run_on_kernels([cells, *given])
    return (cpu_warp if is_fused else reference).warp_mix([cells], given).to(images.dtype)
