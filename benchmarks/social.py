"""The social layers, a Social GAN training step and the forecaster against plain PyTorch."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks import plain_social, report
from benchmarks.measure import Run, check_same, memory_bandwidth, peak_bytes
from graphtraj import Forecaster
from graphtraj.forecasting.adversarial import Adversaries
from graphtraj.models import EV2Net, SocialGAN, SocialGANDiscriminator
from graphtraj.nn import SocialCircleConv, SocialPoolConv

Case = tuple[dict[str, str | int], Run, Mapping[str, Run]]

_GAN_SCENES = 64  # in a batch, as in the paper


def draw_scenes(sizes: Sequence[int], steps: int = 8) -> tuple[Tensor, Tensor]:
    """Walkers [N, steps, 2] at one to every 4 m², and their scenes [N]."""
    counts = torch.tensor(sizes)
    batch = torch.repeat_interleave(counts)
    start = 2 * counts[batch].sqrt().view(-1, 1, 1) * torch.rand(len(batch), 1, 2)
    moves = 0.35 * torch.randn(len(batch), 1, 2) + 0.05 * torch.randn(len(batch), steps, 2)
    return start + moves.cumsum(1), batch


def _run(forward: Callable[[], Tensor], wanted: Sequence[Tensor], training: bool) -> list[Tensor]:
    if not training:
        with torch.inference_mode():
            return [forward()]
    out = forward()
    return [out, *torch.autograd.grad(out.square().sum(), wanted)]


def _check(case: object, found: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
    check_same(found, expected, 1e-2, f"plain PyTorch, for {case},")


def layer_runs(what: str, sizes: list[int], bottleneck: int) -> tuple[list[Tensor], Run, Run]:
    """What takes a gradient, our forward pass and the plain one."""
    history, batch = draw_scenes(sizes)
    layer: Any
    if what == "SocialPoolConv":
        layer = SocialPoolConv(32, bottleneck)
        x, pos = torch.randn(len(batch), 32, requires_grad=True), history[:, -1].contiguous()
        runs = partial(layer, x, pos, batch=batch), partial(plain_social.pool, layer, x, pos, sizes)
    else:
        layer, x = SocialCircleConv(64), torch.randn(len(batch), 8, 64, requires_grad=True)
        runs = (
            partial(layer, x, history, batch=batch),
            partial(plain_social.circle, layer, x, history, batch),
        )
    return [x, *layer.parameters()], *runs


def layer_cases(what: str, options: Namespace) -> Iterator[Case]:
    for passes in ("inference", "training"):
        for size in options.sizes:
            sizes = [size] * max(options.agents // size, 1)
            if options.mixed:
                sizes = [size, *torch.randint(1, size + 1, (2 * len(sizes) - 2,)).tolist()]
            wanted, forward, plain = layer_runs(what, sizes, options.bottleneck)
            run: Any = partial(_run, wanted=wanted, training=passes == "training")
            peers = {
                name: partial(run, f) for name, f in report.with_compiled("plain", plain).items()
            }
            for peer in peers.values():
                _check((what, passes, size), run(forward), peer())
            yield {"what": f"{what} {passes}", "scene": size}, partial(run, forward), peers


def _gan(sizes: list[int]) -> tuple[Adversaries, list[Tensor], Callable[[Any], None]]:
    """The models, a batch for them, and a function that takes a training step with given losses."""
    paths, batch = draw_scenes(sizes, 20)
    models = Adversaries(SocialGAN(), SocialGANDiscriminator())
    data = [paths[:, :8], paths[:, 8:], batch]
    adams = [torch.optim.Adam(model.parameters(), 1e-4, fused=True) for model in models]

    def descend(loss: Tensor, adam: torch.optim.Adam) -> None:
        adam.zero_grad()
        loss.backward(inputs=adam.param_groups[0]["params"])
        adam.step()

    def step(losses: Any) -> None:
        descend(losses.discriminator_loss(*data, models.generator.draw_noise(batch, 1)), adams[1])
        descend(
            torch.add(*losses.generator_losses(*data, models.generator.draw_noise(batch))), adams[0]
        )

    return models, data, step


def gan_runs(sizes: list[int], check: bool = True) -> tuple[Run, Run]:
    """Our training step and the plain one, after a `check` of their losses and gradients."""
    ours, (history, future, batch), step = _gan(sizes)
    plain = plain_social.PlainSocialGAN(*ours, sizes)
    noise = ours.generator.draw_noise(batch)

    def gradients(losses: Any) -> list[Tensor]:
        with torch.random.fork_rng():
            loss = torch.add(*losses.generator_losses(history, future, batch, noise))
        return [loss, *torch.autograd.grad(loss, list(ours.generator.parameters()))]

    if check:
        _check("Social GAN", gradients(ours), gradients(plain))
    return partial(step, ours), partial(step, plain)


def gan_cases(options: Namespace) -> Iterator[Case]:
    """One update of the discriminator and one of the generator, with K = 20 and Adam."""
    for largest in options.gan_sizes:
        sizes = torch.randint(2, largest + 1, (_GAN_SCENES,)).tolist()
        ours, plain = gan_runs(sizes)
        yield {"what": "Social GAN step", "scene": largest}, ours, {"plain": plain}


def forecaster_cases(options: Namespace) -> Iterator[Case]:
    forecaster, model = Forecaster.load(device=options.device), EV2Net().eval()
    plain = plain_social.PlainEV2Net(model)
    for agents in options.crowds:
        history, noise = draw_scenes([agents])[0], torch.randn(agents, 8, 16)
        theirs = partial(_run, partial(plain, history, noise), [], False)
        ours = _run(partial(model, history, noise=noise), [], False)
        _check("E-V²-Net", [ours[0] - history[:, None, -1:]], [theirs()[0] - history[:, None, -1:]])
        yield (
            {"what": "Forecaster.predict", "scene": agents},
            partial(forecaster.predict, history.cpu().numpy()),
            {"plain": theirs},
        )


def crowd_memory(agents: int, options: Namespace) -> dict[str, int]:
    """Peak bytes of training on one scene. The plain versions would not fit."""
    peaks = {}
    for what in ("SocialPoolConv", "SocialCircleConv"):
        wanted, forward, _ = layer_runs(what, [agents], options.bottleneck)
        peaks[what] = peak_bytes(partial(_run, forward, wanted, True), options.device)  # type: ignore[arg-type]
    models, _, step = _gan([agents])
    return peaks | {"Social GAN step": peak_bytes(partial(step, models), options.device)}


def main(arguments: Sequence[str] | None = None) -> None:
    benchmarks = {
        "pool": partial(layer_cases, "SocialPoolConv"),
        "circle": partial(layer_cases, "SocialCircleConv"),
        "gan": gan_cases,
        "forecaster": forecaster_cases,
    }
    parser, names = report.parser(__doc__), [*benchmarks, "memory"]
    add = partial(parser.add_argument, nargs="+")
    add("--what", choices=names, default=names, help="what to measure")
    add("--sizes", type=int, default=[2, 5, 10, 20, 50, 100, 200, 500], help="of a layer's scenes")
    add("--gan-sizes", type=int, default=[6, 24, 60], help="the largest scenes of its batches")
    add("--crowds", type=int, default=[1, 10, 100, 1000], help="agents for the forecaster")
    parser.add_argument("--agents", type=int, default=1000, help="in a layer's batch")
    parser.add_argument(
        "--mixed", action="store_true", help="its scenes are of any size up to that"
    )
    parser.add_argument("--bottleneck", type=int, default=32, help="size of the pooled features")
    parser.add_argument("--crowd", type=int, default=5000, help="agents in the scene for memory")
    options = parser.parse_args(arguments)
    report.set_up(options)

    results = [
        report.compare(case, {report.OURS: ours, **plain}, options.rounds)
        for name in options.what
        if name in benchmarks
        for case, ours, plain in benchmarks[name](options)  # type: ignore[operator]
    ]
    if results:
        report.write("social", results, options.out, memory_bandwidth(), "scene", ["what"])
    if "memory" in options.what:
        for what, peak in crowd_memory(options.crowd, options).items():
            print(f"{what}, training on one scene of {options.crowd:,} agents: {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
