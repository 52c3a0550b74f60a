import torch

from graphtraj.runtime.muon import Muon


def test_it_steps_as_torchs_own():
    starts = [torch.randn(shape) for shape in [(8, 20), (20, 8), (8, 20)]]
    ours, theirs = ([start.clone().requires_grad_() for start in starts] for _ in range(2))
    optimizers = (
        Muon(ours, 0.1, 0.3),
        torch.optim.Muon(theirs, 0.1, 0.3, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn_like(one)
        for optimizer in optimizers:
            optimizer.step()
    for one, other, start in zip(ours, theirs, starts, strict=True):
        assert (one - other).norm() < 0.03 * (other - start).norm()
