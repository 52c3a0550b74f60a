"""Blurring, resizing and moving of images, [B, C, H, W]."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from graphtraj.ops.geometry import sampled

CELL = 8  # pixels to the side of a cell


def blur_round(images: Tensor, number: int) -> Tensor:
    """The filter [1, 2, 1] / 4 along both axes, with its taps 2^`number` apart."""
    gap = 1 << number
    images = pad(images, (gap,) * 4, mode="replicate")
    for dim in (3, 2):
        for _ in range(2):
            length = images.shape[dim] - gap
            images = images.narrow(dim, 0, length) + images.narrow(dim, gap, length)
    return images.mul_(1 / 16)


def blur(images: Tensor, rounds: int) -> Tensor:
    """Nearly a Gaussian, of standard deviation 0.7, 1.6, 3.2, 6.5, ... pixels."""
    for number in range(rounds):
        images = blur_round(images, number)
    return images


def smooth(images: Tensor, deviation: float) -> Tensor:
    """A wide Gaussian on a small grid, with zeros beyond its border."""

    def matrix(size: int) -> Tensor:
        places = torch.arange(size, dtype=images.dtype, device=images.device) / deviation
        squares = (places.unsqueeze(1) - places).square()
        return (-squares / 2).exp().where(squares < 25, 0) / (deviation * (2 * torch.pi) ** 0.5)

    return matrix(images.shape[2]) @ images @ matrix(images.shape[3])


def resized(images: Tensor, factor: int) -> Tensor:
    return images if factor == 1 else interpolate(images, scale_factor=factor, mode="bilinear")


def shifted(images: Tensor, displacement: Tensor, beyond: str) -> Tensor:
    """`out(p) = images(p - displacement(p))`, with `displacement` [B, 2, H, W] as x and y."""
    rows, columns = (torch.arange(size, device=images.device) for size in images.shape[2:])
    x, y = columns - displacement[:, 0], rows.unsqueeze(1) - displacement[:, 1]
    return sampled(images, x, y, beyond)


def trajectories(velocity: Tensor, steps: int) -> Tensor:
    """How far the contents of each cell have come after 1, 2, ... `steps` steps in a steady flow.

    Args:
        velocity: In pixels a step, [B, 2, h, w].

    Returns:
        In pixels, [B, steps, 2, h, w].
    """
    displacements, latest = [torch.zeros_like(velocity)], velocity
    for _ in range(steps):  # backwards from the cell, by the midpoint rule
        latest = shifted(velocity, (displacements[-1] + latest / 2) / CELL, "border")
        displacements.append(displacements[-1] + latest)
    return torch.stack(displacements[1:], dim=1)
