"""The Muon optimiser. torch's own computes in bfloat16 even on processors where that is slow."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from graphtraj.runtime.devices import has_fast_bfloat16

_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315


def orthogonalised(matrices: Tensor) -> Tensor:
    """[B, rows, columns], with all singular values brought close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x, (a, b, c) = x.bfloat16() if has_fast_bfloat16(x.device) else x, _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised, for hidden weight matrices. Its steps are scaled to the
    size of AdamW's, so that both take the same learning rate and weight decay."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    def step(self, closure: Any = None) -> Any:
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                by_shape = defaultdict(list)
                for matrix in group["params"]:
                    if matrix.grad is not None:
                        by_shape[matrix.shape].append(matrix)
                for shape, matrices in by_shape.items():
                    moves = torch.stack(
                        [self._move(matrix, group["momentum"]) for matrix in matrices]
                    )
                    moves = moves.flatten(1, -2)  # a convolution's matrices, one below the other
                    scale = 0.2 * max(moves.shape[1:]) ** 0.5
                    for matrix, move in zip(matrices, orthogonalised(moves), strict=True):
                        matrix.mul_(1 - group["lr"] * group["weight_decay"])
                        matrix.sub_(move.reshape(shape), alpha=scale * group["lr"])
        return loss

    def _move(self, matrix: Any, momentum: float) -> Tensor:
        state = self.state[matrix]
        if not state:
            state["average"] = torch.zeros_like(matrix)
        return matrix.grad.lerp(state["average"].lerp_(matrix.grad, 1 - momentum), momentum)
