"""The networks. The job is edges, agents, their pairs, or pixels."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch

from benchmarks import plain_social, predrnn, social
from benchmarks.layers import draw_graph
from benchmarks.plain_mpntrack import PlainMPNTrack
from benchmarks.sweep.families.layers import of_modules
from benchmarks.sweep.inputs import Draw, pairs
from benchmarks.sweep.rows import BACKWARD, BOTH, Case, Row, Target, against_reference
from graphtraj import models


def _of_model(job: int, model: Any, run: Any) -> Case:
    return against_reference(job, run, list(model.parameters()), tolerance=1e-2)


def _mpntrack(draw: Draw) -> Case:
    edge_index, time = draw_graph(draw.count(23_000, 60), 40)
    model, edges = models.MPNTrack(2048), edge_index.shape[1]
    inputs = torch.randn(len(time), 2048), edge_index, torch.randn(edges, 6), time
    runs = [partial(m, *inputs, all_steps=draw.training) for m in (model, PlainMPNTrack(model))]
    return Case(edges, runs[0], {"plain": runs[1]}, list(model.parameters()), tolerance=1e-2)


def _tracklet_net(draw: Draw) -> Case:
    width, features = draw.odd(8, 40), draw.odd(8, 60)
    edge_index, time = draw_graph(draw.count(2e4, 60), draw.odd(3, 10))
    links = edge_index[:, time[edge_index[0]] < time[edge_index[1]]]
    model = models.TrackletNet(width, features)
    inputs = torch.randn(len(time), width), links, torch.randn(links.shape[1], features), time
    return _of_model(links.shape[1], model, lambda: torch.cat(model(*inputs)))


def _social_gan(draw: Draw) -> Case:
    model, sizes = models.SocialGAN(), draw.scenes(80, 60)
    history, batch = social.draw_scenes(sizes)
    return _of_model(pairs(sizes), model, partial(model, history, batch, model.draw_noise(batch)))


def _discriminator(draw: Draw) -> Case:
    model, sizes = models.SocialGANDiscriminator(), draw.scenes(80, 60)
    return _of_model(pairs(sizes), model, partial(model, *social.draw_scenes(sizes, 20)))


def _gan_step(draw: Draw) -> Case:
    sizes = torch.randint(2, draw.odd(6, 16), [draw.count(32)]).tolist()
    ours, plain = social.gan_runs(sizes, check=draw.scale <= 1)
    return Case(sum(sizes), ours, {"plain": plain}, tolerance=None)


def _fan_net(draw: Draw) -> Case:
    model, (history, batch) = models.FanNet(), social.draw_scenes(draw.scenes(300, 300))

    def run() -> torch.Tensor:
        paths, logits = model(history, batch)
        return torch.cat([(paths - history[:, None, -1:]).flatten(1), logits], 1)

    return _of_model(len(batch), model, run)


def _backbone(name: str, draw: Draw) -> Case:
    model, agents = getattr(models, name)().eval(), draw.count(16)
    history, noise = social.draw_scenes([agents])[0], torch.randn(agents, 8, 16)
    case = _of_model(agents, model, partial(model, history, noise=noise))
    if name != "EV2Net" or draw.training:  # the plain one is for inference
        return case
    return replace(case, peers={"plain": partial(plain_social.PlainEV2Net(model), history, noise)})


def _predrnn(name: str, batch: int, pixels: int, patch: int, draw: Draw) -> Case:
    """Three frames in and three out: further steps only repeat these."""
    shape = draw.grid(pixels, patch, 1)
    return of_modules(shape[0] * shape[1], predrnn.models(name, batch, shape, 3))


def _drift_rnn(draw: Draw) -> Case:
    model, rain = models.DriftRNN().train(draw.training), torch.from_numpy(draw.rain(6, 1e4))
    run = partial(model, rain[None], 6, torch.tensor([5.0]), torch.tensor([1.0]))
    return _of_model(rain[0].numel(), model, run)


def _schedule(name: str, draw: Draw) -> Case:
    batch = draw.count(1000)
    return Case(batch, partial(getattr(models, name), 30_000, batch, 10, 10))


_BACKBONES = "TrajectoryTransformer", "MSN", "V2Net", "EV2Net"
_SCHEDULES = "scheduled_sampling", "reverse_scheduled_sampling"

ROWS = [
    Row("MPNTrack", _mpntrack, BOTH, target=Target(4, 3, memory_share=0.5)),
    Row("TrackletNet", _tracklet_net, BOTH),
    Row("SocialGAN", _social_gan, BOTH),
    Row("SocialGANDiscriminator", _discriminator, BOTH),
    Row("SocialGAN, training step", _gan_step, [BACKWARD], target=Target(backward_speedup=10)),
    Row("FanNet", _fan_net, BOTH),
    *(Row(name, partial(_backbone, name), BOTH, "SocialCircleBackbone") for name in _BACKBONES),
    Row(
        "PredRNN, the paper's",
        partial(_predrnn, "paper", 8, 64 * 64, 4),
        BOTH,
        target=Target(2, 2),
        sizes=["large"],
        one_thread=False,
    ),
    Row("PredRNN, 3 x 64", partial(_predrnn, "medium", 1, 64 * 64, 4), BOTH, target=Target(1, 1)),
    Row("PredRNN, compact", partial(_predrnn, "compact", 1, 4000, 1), BOTH, target=Target(1, 1)),
    Row("DriftRNN", _drift_rnn, BOTH),
    *(Row(name, partial(_schedule, name)) for name in _SCHEDULES),
]
