"""Squares of pixels as the nodes of a grid."""

from torch import Tensor
from torch.nn.functional import pad

from graphtraj.graphs import GridGraph


def to_patches(frames: Tensor, size: int) -> tuple[Tensor, GridGraph]:
    """[B, T, C, H, W] as nodes [B, T, N, size * size * C], and their grid.

    A pixel's channel c becomes `(row * size + column) * C + c`. Zeros fill up the last patches.
    """
    frames = pad(frames, (0, -frames.shape[4] % size, 0, -frames.shape[3] % size))
    squares = frames.unflatten(4, (-1, size)).unflatten(3, (-1, size)).permute(0, 1, 3, 5, 4, 6, 2)
    return squares.flatten(4).flatten(2, 3), GridGraph(*squares.shape[2:4])


def from_patches(nodes: Tensor, size: int, height: int, width: int) -> Tensor:
    """The inverse of `to_patches`, for frames of `height` x `width` pixels."""
    squares = nodes.unflatten(3, (size, size, -1)).unflatten(2, (-(-height // size), -1))
    return squares.permute(0, 1, 6, 2, 4, 3, 5).flatten(5).flatten(3, 4)[..., :height, :width]
