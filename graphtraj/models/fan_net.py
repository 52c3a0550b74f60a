"""The default forecaster's network."""

import torch
from torch import Tensor
from torch.nn import GELU, LayerNorm, Linear, Module, ModuleList, ReLU, Sequential

from graphtraj import ops
from graphtraj.graphs import scene_edges
from graphtraj.models.motion import check_history, displacements, heading_of
from graphtraj.nn.linear import WideLinear

# Points are complex numbers here, so that turning into an agent's frame is one product.
# Lengths are in metres and times in steps. The constants bring each feature to about unit size.

_OBSERVED, _HORIZON = 8, 12
_OWN_FEATURES, _PAIR_FEATURES = 55, 17
_HEADS = 4
_SLOW = 0.25  # added to a speed to give the unit of the agent's moves
_FAST = 3.0  # beyond this, which training rarely shows, a faster agent is only a larger one


def _complex(vectors: Tensor) -> Tensor:
    return torch.view_as_complex(vectors.contiguous())


def _real(points: Tensor) -> Tensor:
    return torch.view_as_real(points).flatten(-2)


def _squashed(points: Tensor, size: Tensor | float) -> Tensor:
    """The same directions, with lengths below 2 that are 1 at `size`."""
    return points * (2 / (points.abs() + size))


def _own_features(moves: Tensor, known: Tensor, speed: Tensor) -> Tensor:
    """[M, 55]. Accelerations are squashed, since their size tells noisy tracks from smooth ones."""
    unit, change = speed + _SLOW, moves.diff(dim=1)
    vectors = [2 * moves / unit, 4 * (moves - moves[:, -1:]) / unit, _squashed(change, 0.03) / 2]
    speed = speed.clamp(max=_FAST)
    sizes = [
        (change.abs() + 0.003).log() / 2 + 2,
        2 * (speed + _SLOW).log() + 1,
        (speed + 0.01).log() / 2 + 1,
    ]
    return torch.cat([_real(torch.cat(vectors, dim=1)), *sizes, known - 1], dim=1)


def _pair_features(offset: Tensor, theirs: Tensor, own: Tensor, unit: Tensor) -> Tensor:
    """[E, 17], from a neighbour's offset [E] and both agents' last and mean velocities [E, 2]."""
    (velocity, course), (closing, drift) = theirs.unbind(1), (theirs - own).unbind(1)
    until_nearest = (-(offset * closing.conj()).real / (closing.abs() ** 2 + 1e-3)).clamp(
        0, _HORIZON
    )
    vectors = [
        _squashed(offset, 2),
        _squashed(velocity, unit),
        _squashed(closing, 0.2),
        _squashed(drift, 0.2),
        _squashed(offset + until_nearest * closing, 1),
        _squashed(velocity - course, 0.1) / 2,
        _squashed(course, 0.1) * course.sgn() / 2,  # twice the angle: a street runs both ways
    ]
    scalars = [2 * (-offset.abs()).exp(), until_nearest / 6, 2 * (-8 * drift.abs()).exp()]
    return torch.cat([_real(torch.stack(vectors, dim=1)), torch.stack(scalars, dim=1)], dim=1)


class FanNet(Module):
    """A fan of K futures with their logits, from one pass of a small residual MLP.

    Each target is seen in its own frame: along its heading, in units that grow with its speed. Its
    nearest neighbours send messages, which are reduced by their maximum and by attention. A head
    gives each future's departures from constant velocity.

    Args:
        channels, num_blocks: Width and depth of the MLP.
        message_channels: Size of the messages.
        neighbours: How many send them.
        futures: K.
    """

    def __init__(
        self,
        channels: int = 320,
        num_blocks: int = 2,
        message_channels: int = 96,
        neighbours: int = 8,
        futures: int = 20,
    ) -> None:
        super().__init__()
        self.neighbours, width = neighbours, message_channels
        self.own = Linear(_OWN_FEATURES, channels)
        self.message = Sequential(
            Linear(_PAIR_FEATURES, width), ReLU(), Linear(width, width), ReLU()
        )
        self.attention, self.social = Linear(width, _HEADS), Linear(2 * width, channels)
        self.blocks = ModuleList(
            Sequential(
                LayerNorm(channels),
                WideLinear(channels, 2 * channels),
                GELU(),
                WideLinear(2 * channels, channels),
            )
            for _ in range(num_blocks)
        )
        self.norm = LayerNorm(channels)
        self.head = WideLinear(channels, futures * (2 * _HORIZON + 1))
        with torch.no_grad():  # the futures start apart, so that each wins somewhere
            self.head.weight *= 0.1
            apart = 0.25 * torch.randn(futures, 2).repeat(1, _HORIZON)
            self.head.bias.copy_(torch.nn.functional.pad(apart, (0, 1)).flatten())

    def forward(
        self, history: Tensor, batch: Tensor | None = None, targets: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Futures [M, K, 12, 2], and the logits of their probabilities, [M, K].

        Args:
            history: Positions in metres, 0.4 s apart, [N, 8, 2]. They may begin with NaN.
            batch: Scenes, [N].
            targets: The agents to forecast, [M]. By default all. The others are only neighbours.
        """
        check_history(history, steps=_OBSERVED)
        targets = torch.arange(len(history), device=history.device) if targets is None else targets
        dtype, pos, count = self.head.weight.dtype, history[:, -1], len(targets)
        source, target = scene_edges(pos, batch, k=self.neighbours, loop=False, targets=targets)
        offset = (pos[source] - pos[targets[target]]).to(dtype)
        moves = displacements(history).to(dtype)
        own = moves[targets]
        # One who stands still faces the others, so that its futures too turn with the scene.
        company = ops.scatter(offset, target, dim_size=count)
        heading = heading_of(own[:, -2:].sum(1), own.sum(1), company)
        back = torch.polar(torch.ones_like(heading), -heading).unsqueeze(1)

        own, known = _complex(own) * back, ~history[targets, :-1, 0].isnan()
        speed = own[:, -3:].abs().mean(1, keepdim=True)
        x = self.own(_own_features(own, known.to(dtype), speed)).to(dtype)
        velocity = _complex(torch.stack([moves[:, -1], moves[:, -5:].mean(1)], 1))
        unit = speed + _SLOW
        pair = _complex(offset).unsqueeze(1), velocity[source], velocity[targets[target]]
        offset, theirs, ours = (part * back[target] for part in pair)
        features = _pair_features(offset.squeeze(1), theirs, ours, unit[target, 0])
        x = x + self.social(self._reduce(self.message(features).to(dtype), target, count))
        for block in self.blocks:
            x = x + block(x)

        with torch.autocast(x.device.type, enabled=False):  # bfloat16 would lose centimetres
            out = self.head(self.norm(x)).unflatten(1, (-1, 2 * _HORIZON + 1))
        departures = _complex(out[..., :-1].unflatten(2, (_HORIZON, 2)))
        steady = own[:, None, -2:].mean(2, keepdim=True)
        paths = (steady + departures * unit.unsqueeze(2)).cumsum(2) * back.conj().unsqueeze(2)
        return pos[targets, None, None] + torch.view_as_real(paths), out[..., -1]

    def _reduce(self, messages: Tensor, target: Tensor, count: int) -> Tensor:
        weight = ops.scatter_softmax(self.attention(messages).to(messages.dtype), target, 0, count)
        weighted = (messages.unflatten(1, (_HEADS, -1)) * weight.unsqueeze(2)).flatten(1)
        strongest = ops.scatter(messages, target, dim_size=count, reduce="max")
        return torch.cat([strongest, ops.scatter(weighted, target, dim_size=count)], dim=1)
