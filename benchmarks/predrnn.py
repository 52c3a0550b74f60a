"""PredRNN and `GridConv` against `conv2d` in both memory layouts, and against PyG's `RGCNConv`."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import Conv2d, Module
from torch_geometric.nn import RGCNConv

from benchmarks import report
from benchmarks.measure import check_same, memory_bandwidth
from benchmarks.plain_predrnn import PlainPredRNN
from graphtraj.models import PredRNN
from graphtraj.nn import GridConv, GridGraph

Contenders = dict[str, tuple[Module, Callable[[], Tensor]]]

# Each case's batch and side in pixels.
CASES = {
    "paper": (8, 64),
    "paper-single": (1, 64),
    "medium": (2, 200),
    "small": (8, 64),
    "compact": (4, 100),
    "compact-single": (1, 100),
    "conv": (8, 50),
    "masked-conv": (1, 100),
}
_OFFICIAL = {"paper": ([128] * 4, 5, 4), "medium": ([64] * 3, 3, 4), "small": ([16] * 2, 3, 2)}


def _channels_last(module: Any) -> Any:
    return copy.deepcopy(module).to(memory_format=torch.channels_last)


def models(name: str, batch: int, shape: tuple[int, int], steps: int) -> Contenders:
    if name == "compact":
        ours = PredRNN(1, (7, 1), 7, 1, "compact", memory_channels=7, decoder=True)
        plain = PlainPredRNN.compact(ours)
    else:
        plain = PlainPredRNN(*_OFFICIAL[name])
        ours = PredRNN.from_original(plain.state_dict(), patch_size=plain.patch)
    frames = torch.rand(batch, steps, 1, *shape)
    found = {report.OURS: ours, "conv2d": plain, "conv2d, channels last": _channels_last(plain)}
    return {name: (model, partial(model, frames, steps)) for name, model in found.items()}


def layers(name: str, batch: int, shape: tuple[int, int]) -> Contenders:
    ours, grid = GridConv(64, 192, 5), GridGraph(*shape)
    if name == "masked-conv":
        data = grid.to_data(5).subgraph(
            (grid.pos() / torch.tensor(shape[::-1]) - 0.5).norm(dim=1) < 0.5
        )
        inputs = torch.randn(data.num_nodes, 64), data.edge_index, data.edge_type
        peer = RGCNConv(64, 192, 25, aggr="add", root_weight=False)
        peer.load_state_dict(ours.state_dict())
        found = {report.OURS: ours, "RGCNConv": peer}
        return {name: (layer, partial(layer, *inputs)) for name, layer in found.items()}
    x, plain = torch.randn(batch, grid.num_nodes, 64), Conv2d(64, 192, 5, padding=2)
    weight = ours.weight.permute(2, 1, 0).unflatten(2, (5, 5))
    plain.load_state_dict({"weight": weight, "bias": ours.bias})
    images, last = x.mT.unflatten(2, shape), _channels_last(plain)
    first = images.contiguous()
    return {
        report.OURS: (ours, lambda: ours(x, grid).mT.unflatten(2, shape)),
        "conv2d": (plain, partial(plain, first)),
        "conv2d, channels last": (last, partial(last, images)),
    }


def _run(module: Module, forward: Callable[[], Tensor], training: bool) -> Tensor:
    """The output or, in training, the norm of a squared error's gradient."""
    if not training:
        with torch.inference_mode():
            return forward()
    gradients = torch.autograd.grad((forward() - 0.5).square().mean(), list(module.parameters()))
    return torch.stack([gradient.square().sum() for gradient in gradients]).sum().sqrt()


def main(arguments: Sequence[str] | None = None) -> None:
    parser = report.parser(__doc__)
    parser.add_argument("--what", nargs="+", choices=CASES, default=list(CASES), help="cases")
    passes = ["inference", "training"]
    parser.add_argument("--passes", nargs="+", choices=passes, default=passes, help="to time")
    parser.add_argument("--steps", type=int, default=10, help="frames in, and frames out")
    parser.add_argument("--side", type=int, help="of the frames, in place of each case's")
    options = parser.parse_args(arguments)
    report.set_up(options)
    # The same precision for all, and cuDNN at its best.
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True

    results = []
    for what, kind in product(options.what, options.passes):
        name, batch, side = what.removesuffix("-single"), CASES[what][0], CASES[what][1]
        side = options.side or side
        is_layer, shape = name.endswith("conv"), (side, side)
        found = (
            layers(name, batch, shape) if is_layer else models(name, batch, shape, options.steps)
        )
        runs = {name: partial(_run, *pair, kind == "training") for name, pair in found.items()}
        ours, *others = (run() for run in runs.values())
        check_same([ours] * len(others), others, 1e-3, f"its peers, for {what},")
        case = {"what": what, "pass": kind, "pixels": batch * side * side}
        results.append(report.compare(case, runs, options.rounds))
    report.write("predrnn", results, options.out, memory_bandwidth(), "pixels", ["pass", "what"])


if __name__ == "__main__":
    main()
