"""The nowcasting pipeline."""

import itertools
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from graphtraj.models.rain_features import HEAVIEST
from graphtraj.nowcasting.networks import Settings, plan, render
from graphtraj.nowcasting.records import CONTEXT, HORIZON
from graphtraj.nowcasting.resolution import pooled, pooling_factor
from graphtraj.nowcasting.tiles import Span, spans
from graphtraj.nowcasting.validation import as_context, usable_frames
from graphtraj.runtime.pipelines import Pipeline

_VALUES_AT_ONCE = 1 << 19


class Nowcaster(Pipeline):
    """Turns the last radar frames into the next ones.

    Example:
        >>> forecast = Nowcaster.load().predict(rain, horizon=12, step_minutes=5, pixel_km=1.0)

    Args:
        settings: Which model `network` is.
        network: A `DriftRNN` or a `PredRNN`.
    """

    task, settings_type = "nowcast", Settings
    shipped: ClassVar = {None: Path(__file__).with_name("nowcaster.safetensors")}

    def predict(
        self, rain: Any, horizon: int = HORIZON, step_minutes: float = 5, pixel_km: float = 1.0
    ) -> np.ndarray:
        """The `horizon` frames after the last one, in mm/h, as float32 [horizon, H, W]. They are
        NaN where neither of the last two frames had coverage.

        Args:
            rain: mm/h, [T, H, W], oldest first, with NaN where there is no coverage. A missing
                time step is a frame of NaN. The last 6 frames are read, and 2 are enough.
            horizon: Steps to forecast.
            step_minutes: From one frame to the next.
            pixel_km: The side of a pixel.
        """
        frames = as_context(rain, horizon, step_minutes, pixel_km)
        is_usable, factor = usable_frames(frames), pooling_factor(pixel_km)
        # Older frames say how the rain moves and changes, but no longer where it is.
        is_covered = np.zeros(frames.shape[1:], bool)
        for step in np.flatnonzero(is_usable)[-2:]:
            is_covered |= np.isfinite(frames[step])
        out = np.empty((horizon, *frames.shape[1:]), np.float32)
        out[:] = np.where(is_covered, np.float32(0), np.float32(np.nan))
        if not is_usable.any():
            return out

        late = int(is_usable[::-1].argmax())  # steps since the last observation
        leads, minutes, km = int(horizon) + late, float(step_minutes), factor * float(pixel_km)
        axes = (spans(size, factor, leads * minutes, km) for size in frames.shape[1:])
        with torch.inference_mode():
            for tile in itertools.product(*axes):
                past = self._coarse_tile(frames, is_usable[: len(frames) - late], tile, factor)
                planned = plan(self.network, past, leads, *past.new_tensor([[minutes], [km]]))
                _write(torch.from_numpy(out), planned, tile, factor)
                del past, planned  # before the next tile's are made
        return out

    def _coarse_tile(
        self, frames: np.ndarray, is_usable: np.ndarray, tile: tuple[Span, ...], factor: int
    ) -> Tensor:
        """A tile in the network's resolution, after as many frames of NaN as it lacks."""
        like, past = next(self.network.parameters(), torch.empty(0)), []
        for frame, is_seen in zip(frames[:, tile[0].read, tile[1].read], is_usable, strict=False):
            # One by one, since a tile of fine pixels may be the whole grid.
            coarse = pooled(torch.from_numpy(frame.copy()).to(like)[None], factor)[0]
            past.append(coarse if is_seen else coarse.fill_(torch.nan))
        lacking = [torch.full_like(past[0], torch.nan)] * (CONTEXT - len(past))
        return torch.stack(lacking + past).unsqueeze(0)


def _write(out: Tensor, planned: Any, tile: tuple[Span, ...], factor: int) -> None:
    """Add a tile's last leads to `out`, in bands of rows that stay in the cache."""
    rows, columns = (
        (torch.arange(span.written.start, span.written.stop) - span.read.start + 0.5) / factor - 0.5
        for span in tile
    )
    count = max(_VALUES_AT_ONCE // (len(out) * len(columns)), 1)
    bands = out[:, tile[0].written, tile[1].written].split(count, dim=1)
    for band, places, weights in zip(
        bands, rows.split(count), tile[0].weights.split(count), strict=True
    ):
        roots = render(planned, places, columns)[0, -len(out) :].to(out)
        band.addcmul_(roots.clamp_(0, HEAVIEST**0.5).square_(), weights.outer(tile[1].weights))
