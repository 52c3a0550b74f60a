"""Where a training epoch spends its time, from samples of the call stack."""

import re
import signal
from functools import cache
from time import perf_counter
from types import CodeType, FrameType

from benchmarks.measure import Run

_INTERVAL = 1e-3  # seconds
_IN_EPOCH = r"loops/training_epoch_loop\.py:run$"

# The first pattern that any `file:function` of a stack matches says what that moment is spent on.
_PARTS = [
    ("loading", r"graphtraj/.*:__getitem__$|torch/utils/data/"),
    ("graphs", r"graphtraj/graphs/|graphtraj/.*:\w+_targets$"),
    ("model", r"graphtraj/(nn|models)/|graphtraj/.*:(forward|descend|\w*_loss)$|/losses\.py"),
    ("model", r"torch/autograd/|torch/optim/adamw?\.py:adam|/clip_grad\.py"),
    ("graphs", r"graphtraj/tracking/hierarchy/(?!training\.py|loops\.py:learn)"),
]


@cache
def _matches(code: CodeType) -> tuple[bool, int]:
    """Whether a function runs the epoch, and the first of `_PARTS` that it matches."""
    name = f"{code.co_filename}:{code.co_name}"
    ranks = [rank for rank, (_, pattern) in enumerate(_PARTS) if re.search(pattern, name)]
    return bool(re.search(_IN_EPOCH, name)), min(ranks, default=len(_PARTS))


def epoch_shares(train: Run) -> dict[str, float]:
    """Of the time within the epochs of `train`: the model (forward, loss, backward, optimiser),
    loading, building graphs (also where a model does so), and the rest, which is mostly Lightning.
    """
    seconds, last = dict.fromkeys(("model", "loading", "graphs", "rest"), 0.0), perf_counter()

    def sample(_: int, frame: FrameType | None) -> None:
        # Python runs this only once a native call has returned, so a sample stands for all the
        # time since the one before.
        nonlocal last
        stack = []
        while frame is not None:
            stack.append(_matches(frame.f_code))
            frame = frame.f_back
        if any(in_epoch for in_epoch, _ in stack):
            rank = min(rank for _, rank in stack)
            seconds[_PARTS[rank][0] if rank < len(_PARTS) else "rest"] += perf_counter() - last
        last = perf_counter()
        signal.setitimer(signal.ITIMER_REAL, _INTERVAL)

    previous = signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, _INTERVAL)
    try:
        train()
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    if not (total := sum(seconds.values())):
        raise RuntimeError("no training epoch was seen")
    return {name: spent / total for name, spent in seconds.items()}
