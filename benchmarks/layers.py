"""The time-aware layer and MPNTrack against plain PyTorch with the same weights, in float32."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks import report
from benchmarks.measure import check_same, memory_bandwidth
from benchmarks.plain_mpntrack import PlainMPNTrack
from graphtraj.models import MPNTrack

_FRAMES = 15


def draw_graph(edges: int, degree: int) -> tuple[Tensor, Tensor]:
    """Both directions of random links between different frames, shuffled, and the nodes' times."""
    per_frame = max(edges // (degree * _FRAMES), 1)
    nodes = per_frame * _FRAMES
    one = torch.randint(nodes, (edges // 2,))
    frame = (one // per_frame + torch.randint_like(one, 1, _FRAMES)) % _FRAMES
    links = torch.stack([one, frame * per_frame + torch.randint_like(one, per_frame)])
    edge_index = torch.cat([links, links.flip(0)], dim=1)
    return edge_index[:, torch.randperm(edge_index.shape[1])], torch.arange(nodes) // per_frame


def _run(
    forward: Callable[[], Tensor], parameters: Sequence[Tensor], training: bool
) -> list[Tensor]:
    """The output or, in training, a loss and its gradients."""
    if not training:
        with torch.inference_mode():
            return [forward()]
    out = forward()
    loss = binary_cross_entropy_with_logits(out, torch.zeros_like(out))
    return [loss, *torch.autograd.grad(loss, parameters)]


def run_case(case: dict[str, str | int], options: Namespace, bandwidth: float) -> report.Result:
    in_channels = options.in_channels
    edge_index, time = draw_graph(int(case["edges"]), options.degree)
    nodes, edges, training = len(time), edge_index.shape[1], case["pass"] == "training"
    model = MPNTrack(in_channels, aggr=case["aggr"]).train(training)
    plain = PlainMPNTrack(model, onednn=options.onednn and not training)
    if case["what"] == "MPNTrack":
        inputs = torch.randn(nodes, in_channels), edge_index, torch.randn(edges, 6), time
        steps, parameters = model.num_steps, list(model.parameters())
        forwards = [partial(network, *inputs, all_steps=training) for network in (model, plain)]
    else:
        x, edge_attr = torch.randn(nodes, 32), torch.randn(edges, 32)
        steps, parameters = 1, list(model.step.parameters())
        forwards = [
            partial(lambda: model.step(x, edge_index, edge_attr, time=time)[0]),
            partial(lambda: plain.step(x, edge_attr, edge_index, plain.sides(edge_index, time))[0]),
        ]
    named: dict[str, Any] = {report.OURS: forwards[0], **report.with_compiled("plain", forwards[1])}
    runs = {name: partial(_run, forward, parameters, training) for name, forward in named.items()}
    ours, *others = (run() for run in runs.values())
    for theirs in others:
        check_same(ours, theirs, 2e-3, f"plain PyTorch, for {case},")
    # A step reads two indices and 32 features of each edge, and writes 16.
    least_bytes = steps * edges * (2 * 8 + 48 * 4) * (2 if training else 1)
    return report.compare(case, runs, options.rounds, least_bytes / bandwidth)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = report.parser(__doc__)
    add = partial(parser.add_argument, nargs="+")
    add("--edges", type=int, default=[2_000, 20_000, 60_000, 200_000], help="directed edges")
    for option, values, meaning in [
        ("--what", ["MPNTrack", "TimeAwareMetaLayer"], "12 steps with encoders, or one step"),
        ("--aggr", ["sum", "mean", "max"], "aggregations"),
        ("--passes", ["inference", "training"], "training is the loss with its gradients"),
    ]:
        add(option, choices=values, default=values, help=meaning)
    parser.add_argument(
        "--degree", type=int, default=40, help="edges that reach a node, on average"
    )
    parser.add_argument("--in-channels", type=int, default=2048, help="size of a node's input")
    parser.add_argument(
        "--onednn", action="store_true", help="plain inference multiplies by oneDNN"
    )
    options = parser.parse_args(arguments)
    report.set_up(options)

    bandwidth, results = memory_bandwidth(), []
    for what, passes, aggr, edges in product(
        options.what, options.passes, options.aggr, options.edges
    ):
        case = {"what": what, "pass": passes, "aggr": aggr, "edges": edges}
        results.append(run_case(case, options, bandwidth))
    report.write(
        "layers", results, options.out, bandwidth, "edges", ["pass", "what", "aggr", "edges"]
    )


if __name__ == "__main__":
    main()
