"""Reductions of rows into groups, with the signatures of PyG and torch_scatter.

On every backend: an empty group gives 0, the first of tied extremes takes the whole gradient, NaN
propagates, half precisions accumulate in float32, and an index out of range raises.
"""

import torch
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.backends import runs_on_kernels, triton_kernels
from graphtraj.ops.checks import accumulating_type, as_index, as_size, reduction_name
from graphtraj.ops.cpu import reduction, softmax


def _normalise(
    src: Tensor, index: Tensor, dim: int, dim_size: int | None
) -> tuple[Tensor, int, int]:
    """An index that is 1-D or has the shape of `src`, a `dim` from 0, and the number of groups."""
    index, dim = as_index(index, src, "index"), _positive_dim(src, dim)
    if index.dim() != 1 or index.shape[0] != src.shape[dim]:
        index = _broadcast(index, src, dim)
    if dim_size is None:
        return index, dim, torch.sym_max(index.max().item() + 1, 0) if index.numel() else 0
    return index, dim, as_size(dim_size)


def _positive_dim(src: Tensor, dim: int) -> int:
    rank = src.dim()
    if not -rank <= dim < rank:
        raise ValueError(f"dim {dim} is out of range for src of shape {list(src.shape)}")
    return dim % rank


def _broadcast(index: Tensor, src: Tensor, dim: int) -> Tensor:
    """torch_scatter's rule: a 1-D index lies along `dim`, any other starts at dimension 0."""
    shape = [1] * dim + list(index.shape) if index.dim() == 1 else list(index.shape)
    shape += [1] * (src.dim() - len(shape))
    if len(shape) > src.dim() or any(
        a != 1 and a != b for a, b in zip(shape, src.shape, strict=True)
    ):
        raise ValueError(
            f"index of shape {list(index.shape)} does not match "
            f"src of shape {list(src.shape)} along dim {dim}"
        )
    index = index.view(shape).expand_as(src)
    others = [d for d in range(src.dim()) if d != dim]
    if src.numel() and all(index.stride(d) == 0 or index.shape[d] == 1 for d in others):
        return index[tuple(slice(None) if d == dim else 0 for d in range(src.dim()))]
    return index


def _reduce(
    src: Tensor,
    index: Tensor,
    dim: int,
    size: int,
    reduce: str,
    is_ptr: bool = False,
    want_winner: bool = False,
) -> tuple[Tensor, Tensor | None]:
    if index.dim() == 1 and runs_on_kernels(src, index):
        return reduction.reduce(src, index, dim, size, reduce, is_ptr, want_winner)
    if index.dim() == 1 and (gpu := triton_kernels([src], index)):
        return gpu.reduce(src, index, dim, size, reduce, is_ptr)
    if (wide := accumulating_type(src.dtype)) != src.dtype:
        out, winner = _reduce(src.to(wide), index, dim, size, reduce, is_ptr, want_winner)
        return out.to(src.dtype), winner
    return reference.reduce(src, index, dim, size, reduce, is_ptr)


def _check_out(out: Tensor, result: Tensor) -> None:
    if out.shape != result.shape or out.dtype != result.dtype:
        raise ValueError(
            f"out must be {result.dtype} of shape {list(result.shape)}, "
            f"not {out.dtype} of shape {list(out.shape)}"
        )


def _scatter(
    src: Tensor,
    index: Tensor,
    dim: int,
    out: Tensor | None,
    dim_size: int | None,
    reduce: str,
    want_winner: bool = False,
) -> tuple[Tensor, Tensor | None]:
    if out is None:
        return _reduce(src, *_normalise(src, index, dim, dim_size), reduce, False, want_winner)

    if out.dim() != src.dim():
        raise ValueError(f"out has shape {list(out.shape)}, but src has shape {list(src.shape)}")
    index, dim, size = _normalise(src, index, dim, out.shape[_positive_dim(src, dim)])
    extreme = reduce in ("min", "max")
    widened = src.to(accumulating_type(src.dtype))
    result, winner = _reduce(
        widened, index, dim, size, reduce if extreme else "sum", False, extreme
    )
    _check_out(out, result.to(src.dtype))
    if winner is not None and extreme:
        no_better = result <= out if reduce == "max" else result >= out
        stays = no_better | out.isnan() | (winner == src.shape[dim])
        return out.copy_(torch.where(stays, out, result)), winner.masked_fill(stays, src.shape[dim])
    result = result + out
    if reduce == "mean":
        result = reference.divide(result, reference.count_members(index, dim, size, src))
    return out.copy_(result), None


def _segment(src: Tensor, ptr: Tensor, dim: int, out: Tensor | None, reduce: str) -> Tensor:
    if ptr.dim() == 0 or ptr.shape[-1] == 0:
        raise ValueError(f"ptr needs at least one boundary, but has shape {list(ptr.shape)}")
    result, _ = _reduce(src, ptr, dim, ptr.shape[-1] - 1, reduction_name(reduce), True)
    if out is None:
        return result
    _check_out(out, result)
    return out.copy_(result)


def scatter(
    src: Tensor,
    index: Tensor | None = None,
    dim: int = 0,
    dim_size: int | None = None,
    reduce: str = "sum",
    *,
    ptr: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Reduce the rows of `src` into groups, as PyG's `scatter` does.

    `out[g] = reduce(src[i] for every i with index[i] == g)`, along `dim`.

    Args:
        src: Values, [..., E, ...].
        index: The group of each row, [E], sorted or not; or any shape that broadcasts to `src`.
        dim: The dimension that holds the rows.
        dim_size: The number of groups. By default, one more than the largest index.
        reduce: `"sum"`, `"mean"`, `"min"` or `"max"`.
        ptr: In place of a sorted `index`, the [G + 1] boundaries of the groups' rows.
        out: Where the result goes. With `index` its values take part, as in `scatter_sum` and
            its like. With `ptr` it is overwritten, as in `segment_csr`.

    Returns:
        The groups' values, [..., G, ...].
    """
    if ptr is None:
        if index is None:
            raise ValueError("scatter needs index or ptr")
        return _scatter(src, index, dim, out, dim_size, reduction_name(reduce))[0]
    ptr = as_index(ptr, src, "ptr")
    if ptr.dim() != 1 or (dim_size is not None and dim_size != ptr.shape[0] - 1):
        groups = "G" if dim_size is None else dim_size
        raise ValueError(f"ptr must have shape [{groups} + 1], not {list(ptr.shape)}")
    return _segment(src, ptr, _positive_dim(src, dim), out, reduce)


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The sum of each group, added to `out` if given. See `scatter` for the arguments."""
    return _scatter(src, index, dim, out, dim_size, "sum")[0]


scatter_add = scatter_sum


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The mean of each group. With `out`, `(out + sum) / count`. Integers round down."""
    return _scatter(src, index, dim, out, dim_size, "mean")[0]


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The minimum of each group, and the row it came from. See `scatter_max`."""
    values, winner = _scatter(src, index, dim, out, dim_size, "min", want_winner=True)
    assert winner is not None
    return values, winner


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The maximum of each group, and the first row that holds it.

    That row is `src.size(dim)` for an empty group, and where no row beats the value in `out`.
    """
    values, winner = _scatter(src, index, dim, out, dim_size, "max", want_winner=True)
    assert winner is not None
    return values, winner


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """`exp(src[i]) / sum(exp(src[j]) for every j with index[j] == index[i])`, shaped as `src`."""
    if not src.is_floating_point():
        raise ValueError(f"scatter_softmax needs floating-point values, not {src.dtype}")
    index, dim, size = _normalise(src, index, dim, dim_size)
    if index.dim() == 1 and (gpu := triton_kernels([src], index)):
        return gpu.softmax(src, index, dim, size)
    if (wide := accumulating_type(src.dtype)) != src.dtype:
        return scatter_softmax(src.to(wide), index, dim, size).to(src.dtype)
    if index.dim() == 1 and runs_on_kernels(src, index):
        return softmax.softmax(src, index, dim, size)
    return reference.softmax(src, index, dim, size)


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduce runs of consecutive rows: `out[g] = reduce(src[indptr[g]:indptr[g + 1]])`.

    Args:
        src: Values, [..., E, ...].
        indptr: Boundaries, [..., G + 1]. Its last dimension is the one that is reduced, and its
            others broadcast to those of `src`.
        out: A tensor to overwrite with the result.
        reduce: `"sum"`, `"mean"`, `"min"` or `"max"`.
    """
    ptr = as_index(indptr, src, "indptr")
    dim = ptr.dim() - 1
    if dim >= src.dim() or (
        dim > 0 and any(ptr.shape[d] not in (1, src.shape[d]) for d in range(dim))
    ):
        raise ValueError(
            f"indptr of shape {list(ptr.shape)} does not match src of shape {list(src.shape)}"
        )
    if dim > 0 and ptr.numel() == ptr.shape[-1]:
        ptr = ptr.reshape(-1)
    return _segment(src, ptr, dim, out, reduce)
