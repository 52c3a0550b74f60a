"""The default nowcasting network: PredRNN on temporal edges that follow the rain."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Linear, Module
from torch.nn.functional import avg_pool2d, gelu, softplus

from graphtraj import ops
from graphtraj.graphs import GridGraph, MemoryFlow, upstream_edges
from graphtraj.models.fields import CELL, shifted, smooth, trajectories
from graphtraj.models.rain_features import BANDS, FEATURES, LEVELS, SURROUNDINGS, Observed, observe
from graphtraj.nn import RecurrentStack, STLSTMCell

_STEERING = 4  # other velocities that a cell may lean to, standing still among them
_CONDITIONS = 10
_STEPS, _PIXELS = (4.0, 20.0), (0.8, 4.0)  # minutes and km that the network can tell apart
_LONGEST_LEAD = 240.0  # minutes, likewise

# Of the calibration.
_REACH = 6.0  # cells
_LIGHT = 2.0  # (mm/h)^2; a mean square well below this has no peaks to restore
_LEAST_GAIN, _MOST_GAIN = 1.03, 1.44  # on the square root of mm/h


class Plan(NamedTuple):
    """A nowcast in all but its pixels."""

    pyramid: Tensor
    """As in `Observed`."""
    cells: Tensor
    """[B, horizon, h, w, 3 + LEVELS]: the displacement, an offset, and a gain for each level."""


class DriftRNN(Module):
    r"""Moves the last frame along the rain's motion, and lets PredRNN reshape it on the way.

    Cells of 8 x 8 pixels are the nodes of a PredRNN, whose H, C and M reach each cell from its
    four upstream cells. For each lead :math:`t`, a cell gives a displacement :math:`d`, an offset
    :math:`b`, and a gain :math:`a_k` for each band of scales :math:`B_k` of the last frame:

    .. math::
        \sqrt{R_t(p)} = \max\Big(0,\ b_t(p) + \sum_k a_{k,t}(p)\, B_k(p - d_t(p))\Big)

    So detail is resampled once, however long the lead, and where there is no rain none is made.

    Args:
        hidden_channels: Of each layer.
        num_layers: Of `STLSTMCell`s.
        calibrate: Whether, outside training, heavy rain is kept from fading over a whole region.
    """

    def __init__(
        self, hidden_channels: int = 16, num_layers: int = 2, calibrate: bool = True
    ) -> None:
        super().__init__()
        self.calibrate = calibrate
        self.embed = Linear(FEATURES + _CONDITIONS, hidden_channels)
        cells = [
            STLSTMCell(hidden_channels, hidden_channels, 3, form="compact")
            for _ in range(num_layers)
        ]
        self.stack = RecurrentStack(cells, MemoryFlow(num_layers))
        self.head = Linear(2 * hidden_channels, LEVELS + _STEERING + 3)
        for parameter in self.head.parameters():
            torch.nn.init.zeros_(parameter)

    def forward(self, rain: Tensor, horizon: int, step_minutes: Tensor, pixel_km: Tensor) -> Tensor:
        """From frames [B, T, H, W] in mm/h, with NaN where not seen, to [B, horizon, H, W].
        `step_minutes` and `pixel_km` are [B]."""
        rows, columns = (torch.arange(size, device=rain.device) for size in rain.shape[2:])
        plan = self.plan(rain, horizon, step_minutes, pixel_km)
        return self.render(plan, rows, columns).relu().square()

    def plan(self, rain: Tensor, horizon: int, step_minutes: Tensor, pixel_km: Tensor) -> Plan:
        # Motion rests on small differences of large sums, which half precision loses.
        with torch.autocast(rain.device.type, enabled=False):
            seen = observe(rain)
        paths = trajectories(torch.cat(seen.motion), horizon).unflatten(0, (len(seen.motion), -1))
        ahead = [shifted(seen.features[:, -1], path / CELL, "zeros") for path in paths[0].unbind(1)]
        conditions = _conditions(seen, step_minutes, pixel_km)
        lasting = seen.features[:, :, :1].mean(1)

        grid = GridGraph(*seen.features.shape[3:])
        edge_index, edge_weight = upstream_edges(seen.motion.main / CELL)
        state: dict[tuple[int, str], Tensor] = {}
        cells = []
        for lead, frame in enumerate([*seen.features.unbind(1), *ahead], 1 - rain.shape[1]):
            minutes = (max(lead, 0) * step_minutes).clamp(max=_LONGEST_LEAD).view(-1, 1, 1, 1)
            clock = [(minutes / 10).log1p(), torch.full_like(minutes, lead > 0)]
            x = torch.cat([frame, conditions, *(c.expand_as(frame[:, :1]) for c in clock)], dim=1)
            x = gelu(self.embed(x.flatten(2).mT))
            state = {
                key: ops.gather_scatter(value.flatten(0, 1), edge_index, edge_weight).view_as(value)
                for key, value in state.items()
            }
            h, state, _ = self.stack(x, grid, state=state)
            if lead > 0:
                out = self.head(torch.cat([h, x], dim=2)).mT.unflatten(2, frame.shape[2:])
                cells.append(_decode(out, minutes, paths[:, :, lead - 1], frame, lasting))
        plan = Plan(seen.pyramid, torch.stack([of_lead.movedim(1, 3) for of_lead in cells], dim=1))
        return _calibrated(plan) if self.calibrate and not self.training else plan

    @staticmethod
    def render(plan: Plan, rows: Tensor, columns: Tensor) -> Tensor:
        """The square root of mm/h at any rows and columns of the frames, below 0 where it is
        dry: [B, horizon, len(rows), len(columns)]."""
        return ops.warp_mix(*plan, rows + CELL, columns + CELL)  # past the margin


def _calibrated(plan: Plan) -> Plan:
    """Raises the rain until, within about 50 pixels, its mean square is that of the moved frame.

    How fast heavy rain fades is what the network carries over worst from a few storms to a new
    one. It still says where in that reach the rain grows and decays.
    """
    pyramid, cells = plan
    displacement, mix = cells[..., :2], cells[..., 2:]
    places = [torch.arange(1.5, size, 4).to(cells) for size in pyramid.shape[1:3]]

    def mean_square(mix: Tensor) -> Tensor:
        roots = ops.warp_mix(pyramid, torch.cat([displacement, mix], dim=4), *places).relu()
        return smooth(avg_pool2d(roots.square().square(), CELL // 4), _REACH) + _LIGHT

    unchanged = mix.new_tensor([0, *[1] * BANDS, 0, 0, 1]).expand_as(mix)
    gain = _LEAST_GAIN * (mean_square(unchanged) / mean_square(mix)) ** 0.25
    gain = gain.clamp(_LEAST_GAIN, _MOST_GAIN).unsqueeze(4)
    return Plan(pyramid, torch.cat([displacement, gain * mix], dim=4))


def _conditions(seen: Observed, step_minutes: Tensor, pixel_km: Tensor) -> Tensor:
    """What holds at a place in every step, [B, _CONDITIONS - 2, h, w]."""
    main, *others = seen.motion
    speeds = [
        (vector.square().sum(1) + 1e-6).sqrt() for vector in (main, *(o - main for o in others))
    ]
    rain, coverage = seen.features[:, :, :2].unbind(2)
    usual = rain.sum(1) / coverage.sum(1).clamp(min=1)
    scales = (step_minutes.clamp(*_STEPS) / 8).log(), (pixel_km.clamp(*_PIXELS) / 1.5).log()
    uniform = (scale.view(-1, 1, 1).expand_as(usual) for scale in scales)
    return torch.stack([*map(torch.log1p, speeds), usual, coverage.amax(1), *uniform], dim=1)


def _decode(out: Tensor, minutes: Tensor, paths: Tensor, frame: Tensor, lasting: Tensor) -> Tensor:
    """One lead of `Plan.cells`. An untrained head extrapolates, and lets small scales fade."""
    bands, changes, rest, steering, offsets = out.split([BANDS, 2, 1, _STEERING, 3], dim=1)
    lifetimes = 10 * 2.0 ** torch.arange(BANDS, device=out.device).view(-1, 1, 1)
    bands = 2 * (bands - (1 + 2 * minutes / lifetimes).log()).sigmoid()
    others = torch.cat([paths[1:], torch.zeros_like(paths[:1])]) - paths[0]
    displacement = paths[0] + (others * steering.tanh().transpose(0, 1).unsqueeze(2)).sum(0)
    # Rain may form near rain that drifts past, or where it has been all along.
    nearby = frame[:, SURROUNDINGS, None].sqrt()
    formed = offsets[:, :1] * nearby + 0.5 * offsets[:, 1:2].tanh() * lasting
    offset = formed - softplus(offsets[:, 2:] - 3)
    return torch.cat([displacement, offset, bands, changes, 2 * rest.sigmoid()], dim=1)
