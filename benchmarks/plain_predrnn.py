"""PredRNN on `conv2d`, as a competent user would write it from the papers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Conv2d, Module, ModuleList, Sequential
from torch.nn.functional import pixel_shuffle, pixel_unshuffle

from graphtraj.models import PredRNN


def _conv(inputs: int, outputs: int, size: int, bias: bool = False) -> Conv2d:
    return Conv2d(inputs, outputs, size, padding=size // 2, bias=bias)


def _gated(gates: Tensor, memory: Tensor, forget_bias: float) -> Tensor:
    i, f, g = gates.chunk(3, dim=1)
    return (f + forget_bias).sigmoid() * memory + i.sigmoid() * g.tanh()


class _OfficialCell(Module):
    def __init__(self, inputs: int, width: int, size: int) -> None:
        super().__init__()
        self.width = self.memory = width
        self.conv_x = Sequential(_conv(inputs, 7 * width, size))
        self.conv_h = Sequential(_conv(width, 4 * width, size))
        self.conv_m = Sequential(_conv(width, 3 * width, size))
        self.conv_o = Sequential(_conv(2 * width, width, size))
        self.conv_last = _conv(2 * width, width, 1)

    def forward(self, x: Tensor, h: Tensor, c: Tensor, m: Tensor) -> tuple[Tensor, ...]:
        x_c, x_m, x_o = self.conv_x(x).split(3 * self.width, dim=1)
        h_c, h_o = self.conv_h(h).split(3 * self.width, dim=1)
        c, m = _gated(x_c + h_c, c, 1), _gated(x_m + self.conv_m(m), m, 1)
        both = torch.cat([c, m], dim=1)
        return (x_o + h_o + self.conv_o(both)).sigmoid() * self.conv_last(both).tanh(), c, m


def _as_conv(weights: Sequence[Tensor], bias: Tensor) -> Conv2d:
    """One convolution of the concatenated inputs of `GridConv` weights."""
    weight = torch.cat(list(weights), dim=1).permute(2, 1, 0)
    conv = _conv(weight.shape[1], len(weight), round(weight.shape[2] ** 0.5), bias=True)
    conv.load_state_dict({"weight": weight.reshape(conv.weight.shape), "bias": bias})
    return conv


class _CompactCell(Module):
    """With the weights of one of ours."""

    def __init__(self, cell: Any) -> None:
        super().__init__()
        self.width, self.memory, convs = cell.hidden_channels, cell.memory_channels, cell.convs
        xh, xm = convs["xh"], convs["xm"]
        gates, o = xh.weight.split(3 * self.width, dim=2)
        self.temporal = _as_conv([gates], xh.bias[: 3 * self.width])
        self.spatial = _as_conv([xm.weight], xm.bias)
        self.output = _as_conv([o, convs["o"].weight], xh.bias[3 * self.width :])
        self.last = _as_conv([convs["last"].weight], convs["last"].bias)

    def forward(self, x: Tensor, h: Tensor, c: Tensor, m: Tensor) -> tuple[Tensor, ...]:
        c = _gated(self.temporal(torch.cat([x, h], dim=1)), c, 0)
        m = _gated(self.spatial(torch.cat([x, m], dim=1)), m, 0)
        o = self.output(torch.cat([x, h, c, m], dim=1))
        return o.sigmoid() * self.last(torch.cat([c, m], dim=1)).tanh(), c, m


class PlainPredRNN(Module):
    """For frames of one channel. Its state dict has the authors' names."""

    def __init__(self, widths: Sequence[int], size: int, patch: int) -> None:
        super().__init__()
        layers = zip([patch**2, *widths], widths, strict=False)
        self.cell_list: Any = ModuleList(_OfficialCell(*layer, size) for layer in layers)
        self.conv_last, self.patch = _conv(widths[-1], patch**2, 1), patch
        self.decoder: Any = None

    @classmethod
    def compact(cls, model: PredRNN) -> PlainPredRNN:
        """With the weights of our compact encoder and decoder."""
        assert model.decoder is not None and model.head.bias is not None
        plain = cls([1], 1, model.patch_size)
        plain.cell_list = ModuleList(map(_CompactCell, model.encoder.cells))
        plain.decoder = ModuleList(map(_CompactCell, model.decoder.cells))
        plain.conv_last = _as_conv([model.head.weight], model.head.bias)
        return plain

    def forward(self, frames: Tensor, horizon: int) -> Tensor:
        weight = next(self.cell_list[0].parameters())
        layout = torch.contiguous_format if weight.is_contiguous() else torch.channels_last
        known = [
            frame.contiguous(memory_format=layout)
            for frame in pixel_unshuffle(frames, self.patch).unbind(1)
        ]

        def zeros(width: int) -> Tensor:
            shape = len(frames), width, *known[0].shape[2:]
            return frames.new_zeros(shape).contiguous(memory_format=layout)

        h = [zeros(cell.width) for cell in self.cell_list]
        c, m = list(h), zeros(self.cell_list[0].memory)

        def step(cells: Any, x: Tensor) -> Tensor:
            nonlocal m
            for layer, cell in enumerate(cells):
                h[layer], c[layer], m = cell(x, h[layer], c[layer], m)
                x = h[layer]
            return x

        for x in known if self.decoder else known[:-1]:
            step(self.cell_list, x)
        forecast = known[-1:]
        for _ in range(horizon):
            forecast.append(self.conv_last(step(self.decoder or self.cell_list, forecast[-1])))
        return pixel_shuffle(torch.stack(forecast[1:], dim=1), self.patch)
