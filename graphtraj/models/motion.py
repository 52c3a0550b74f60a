"""What the forecasting networks do to positions before they read them."""

import torch
from torch import Tensor


def check_history(history: Tensor, name: str = "history", steps: int | None = None) -> None:
    """Raise unless `history` is [N, T, 2], with at least two steps or exactly `steps`."""
    fits = history.dim() == 3 and history.shape[2] == 2 and history.shape[1] >= 2
    if not fits or steps not in (None, history.shape[1]):
        raise ValueError(
            f"{name} must have shape [N, {steps or 'T'}, 2], not {list(history.shape)}"
        )


def displacements(history: Tensor) -> Tensor:
    """The moves between steps, [N, T - 1, 2]. Where `history` begins with NaN, the first known move
    is repeated, and an agent seen once stands still."""
    moves = history.diff(dim=1)
    first = moves[:, :, :1].isnan().byte().argmin(1, keepdim=True)
    return moves.where(~moves.isnan(), moves.take_along_dim(first, 1).nan_to_num())


def heading_of(*candidates: Tensor) -> Tensor:
    """The angle [N] of the first of `candidates`, each [N, 2], that is not zero. Else 0."""
    chosen = candidates[-1]
    for candidate in reversed(candidates[:-1]):
        chosen = candidate.where(candidate.any(1, keepdim=True), chosen)
    dx, dy = chosen.detach().unbind(1)
    return torch.atan2(dy, dx.where(chosen.any(1), 1))


def rotate(vectors: Tensor, angle: Tensor) -> Tensor:
    """Turn `vectors` [N, ..., 2] anticlockwise by `angle` [N]."""
    turn = torch.polar(torch.ones_like(angle), angle).view(-1, *[1] * (vectors.dim() - 2))
    return torch.view_as_real(torch.view_as_complex(vectors.contiguous()) * turn)
