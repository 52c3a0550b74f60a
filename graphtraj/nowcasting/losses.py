"""A loss whose best forecast has the highest CSI, so that heavy rain does not fade."""

from torch import Tensor

# The chance of exceeding a rate at which the forecast should exceed it: _HEAVY + _LIGHT at 0 mm/h.
_HEAVY, _LIGHT = 0.22, 0.24
_SCALE = 1.6  # square roots of mm/h, over which the chance falls by 1 / e of what is left


def threshold_loss(forecast: Tensor, truth: Tensor) -> Tensor:
    r"""The cost of misses and false alarms, summed over all thresholds. Both are in square roots
    of mm/h, and a forecast below 0 is dry.

    .. math::
        \int_0^\infty (1 - p(u))\, [f < u \le o] + p(u)\, [o < u \le f] \,\mathrm{d}u

    The best f exceeds u exactly where the truth does with a chance above p(u). CSI is highest at
    p = CSI / (1 + CSI), which is lower for heavier rain. A squared error would give the mean,
    which drops below any high threshold as soon as a storm's place is uncertain.
    """

    def false_alarms(roots: Tensor) -> Tensor:  # the integral of p, which goes on straight below 0
        wet = roots.relu()
        return _HEAVY * roots + _LIGHT * (roots - wet - _SCALE * (-wet / _SCALE).expm1())

    forecast = forecast.where(truth > 0, forecast.relu())
    return false_alarms(forecast) - false_alarms(truth) + (truth - forecast).relu()
