"""The network with which MSN and V²-Net first filled the path between their keypoints."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Module, ReLU, Sequential, Tanh

from graphtraj.models.context_map import CELLS
from graphtraj.models.keypoints import fill_keypoints
from graphtraj.models.spectra import Spectrum, from_spectrum, spectrum_rows, to_spectrum
from graphtraj.models.transformer_core import TransformerCore


class SecondStage(Module):
    """A second Transformer with a linear output, which refines straight lines through keypoints.

    With a `spectrum`, as in V²-Net, it encodes that of the past and decodes that of the past and
    the lines. Without, as in MSN, it encodes the past and the keypoints and decodes the lines.

    Args:
        steps: Those of the keypoints, from 0.
        observed: Steps in the past.
        spectrum: `"fft"`, `"haar"` or None.
        **core: Arguments of `TransformerCore`.
    """

    def __init__(
        self, steps: Sequence[int], observed: int, spectrum: Spectrum | None, **core: Any
    ) -> None:
        super().__init__()
        self.steps, self.spectrum, columns = steps, spectrum, 4 if spectrum else 2
        self.core = TransformerCore(core.get("channels", 128), columns, **core)
        half = self.core.channels // 2
        hidden = [ReLU(), Linear(half, half)] if spectrum else []
        self.embedding = Sequential(Linear(columns, half), *hidden, Tanh())
        tokens = spectrum_rows(observed, spectrum) if spectrum else observed + len(steps)
        self.map_encoder = Sequential(Linear(CELLS**2, tokens * half), Tanh())
        self.head = Linear(self.core.channels, columns)

    def forward(self, past: Tensor, keypoints: Tensor, local_map: Tensor | None) -> Tensor:
        """Paths [M, K, H, 2] from `past` [M, T, 2], `keypoints` [M, K, P, 2] and maps [M, 400]."""
        shape = keypoints.shape[:2]
        local_map = past.new_zeros(len(past), CELLS**2) if local_map is None else local_map
        side = self.map_encoder(local_map).repeat_interleave(shape[1], 0)
        past, keypoints = past.repeat_interleave(shape[1], 0), keypoints.flatten(0, 1)
        lines = fill_keypoints(keypoints, self.steps, None)
        if self.spectrum:
            source = to_spectrum(past, self.spectrum)
            target = to_spectrum(torch.cat([past, lines], dim=1), self.spectrum)
        else:
            source, target = torch.cat([past, keypoints], dim=1), lines
        features = self.embedding(source)
        state = self.core(torch.cat([features, side.view_as(features)], dim=2), target)
        with torch.autocast(past.device.type, enabled=False):
            paths = self.head(state.to(past.dtype))
        if self.spectrum:
            paths = from_spectrum(paths, past.shape[1] + lines.shape[1], self.spectrum)
        return paths[:, -lines.shape[1] :].unflatten(0, shape)
