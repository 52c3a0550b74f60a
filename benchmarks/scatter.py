"""The scatter matrix: graphtraj's ops against the fastest peer of each case, in float32."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import torch
from torch import Tensor

from benchmarks import report, scatter_peers
from benchmarks.measure import memory_bandwidth
from graphtraj import ops

OPS = ["sum", "mean", "min", "max", "softmax", "gather_scatter"]


def draw_index(rows: int, size: int, order: str, spread: str) -> Tensor:
    """Skewed groups follow Zipf's law, with the large ones anywhere in the range."""
    if spread == "uniform":
        index = torch.randint(size, (rows,))
    else:
        rank = ((size + 1) ** torch.rand(rows, dtype=torch.float64)).long() - 1
        index = torch.randperm(size)[rank]
    return index.sort().values if order == "sorted" else index


def _step(op: Callable[[Tensor], Tensor], src: Tensor, grad: Tensor | None) -> list[Tensor]:
    out = op(src)
    return [out] if grad is None else [out, *torch.autograd.grad(out, src, grad)]


def _check(contenders: scatter_peers.Contenders, src: Tensor, grad: Tensor | None) -> None:
    """Our values and gradient against the plain definition, and the peers' values against ours."""
    ours = _step(contenders[report.OURS], src, grad)
    with ops.backend("reference"):
        exact = _step(
            contenders[report.OURS], src.double(), grad if grad is None else grad.double()
        )
    for found, expected in zip(ours, exact, strict=True):
        _assert_close(found, expected, report.OURS)
    for name, op in contenders.items():
        # segment_reduce leaves infinity or NaN in empty groups.
        _assert_close(op(src).nan_to_num(0, 0, 0), ours[0], name)


def _assert_close(found: Tensor, expected: Tensor, name: str) -> None:
    error = (found.detach() - expected.detach()).abs().max() / expected.detach().abs().max()
    if not error < 2e-3:
        raise AssertionError(
            f"{name} gives a different result, by {error:.1e} of the largest value"
        )


def run_case(
    op: str,
    index: Tensor,
    size: int,
    width: int,
    case: dict[str, str | int],
    rounds: int,
    bandwidth: float,
) -> report.Result:
    ptr = ops.sort_rows(index, size).ptr if case["order"] == "sorted" else None
    shape: tuple[int, ...] = (len(index), width) if width > 1 else (len(index),)
    index_bytes = index.nbytes
    if op == "gather_scatter":
        contenders = scatter_peers.weighted_sums(index, ptr, size)
        shape, index_bytes = (size, width), 2 * index.nbytes + 4 * len(index)
    elif op == "softmax":
        contenders = scatter_peers.softmaxes(index, ptr, size)
    else:
        contenders = scatter_peers.reductions(index, ptr, size, width, op)
    src = torch.randn(shape, requires_grad=case["pass"] == "training")
    out = contenders[report.OURS](src)
    grad = torch.randn_like(out) if src.requires_grad else None
    of_pyg = "pyg.softmax" if op == "softmax" else "pyg.scatter"
    contenders |= report.with_compiled(of_pyg, contenders[of_pyg])
    _check(contenders, src, grad)
    runs = {name: partial(_step, op, src, grad) for name, op in contenders.items()}
    least_bytes = (src.nbytes + index_bytes + out.nbytes) * (2 if src.requires_grad else 1)
    return report.compare(case, runs, rounds, least_bytes / bandwidth)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = report.parser(__doc__)
    add = partial(parser.add_argument, nargs="+")
    add("--rows", type=int, default=[10**power for power in range(3, 8)], help="rows or edges")
    add("--widths", type=int, default=[1, 4, 16, 64, 256], help="columns")
    add("--ops", choices=OPS, default=OPS, help="reductions and other ops")
    for option, values, meaning in [
        ("--orders", ["sorted", "unsorted"], "of the index"),
        ("--spreads", ["uniform", "skewed"], "of the group sizes"),
        ("--passes", ["forward", "training"], "training is forward with backward"),
    ]:
        add(option, choices=values, default=values, help=meaning)
    parser.add_argument("--rows-per-group", type=float, default=10, help="on average")
    parser.add_argument("--most-elements", type=float, default=5e7, help="skip larger inputs")
    options = parser.parse_args(arguments)
    shapes = [
        (r, w) for r, w in product(options.rows, options.widths) if r * w <= options.most_elements
    ]
    if not shapes:
        parser.error("every input is larger than --most-elements")
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    if not scatter_peers.HAS_TORCH_SCATTER:
        print("torch_scatter is not installed, and is left out. `make peers` installs it.")
    report.set_up(options)

    bandwidth, results = memory_bandwidth(), []
    for (rows, width), order, spread in product(shapes, options.orders, options.spreads):
        size = max(round(rows / options.rows_per_group), 1)
        index = draw_index(rows, size, order, spread)
        for op, passes in product(options.ops, options.passes):
            case = {
                "op": op,
                "rows": rows,
                "width": width,
                "order": order,
                "spread": spread,
                "pass": passes,
            }
            results.append(run_case(op, index, size, width, case, options.rounds, bandwidth))
    by = ["op", "rows", "width", "order", "spread", "pass"]
    report.write("scatter", results, options.out, bandwidth, "rows", by)


if __name__ == "__main__":
    main()
