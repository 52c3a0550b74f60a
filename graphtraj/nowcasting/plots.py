"""Pictures and animations of rain."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from graphtraj.nowcasting.formats.detection import OUR_MARK
from graphtraj.nowcasting.output import check_replaceable
from graphtraj.nowcasting.records import Grid, Radar
from graphtraj.runtime.figures import save_figure
from graphtraj.runtime.files import atomic_path

_RATES = 0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64  # mm/h
_VIRIDIS = "dfe318 93d741 50c46a 25ab82 21918c 2b758e 38598c 453882 471365"
_COLOURS = f"ffffff {_VIRIDIS} ff0000 cccccc".split()  # dry, above each rate, and no coverage
_LEGEND = "mm/h (grey: no coverage)"

# Of the animation, whose palette has those colours and then greys, each at its own level.
_PALETTE = bytes.fromhex("".join(_COLOURS)) + bytes(
    level for level in range(len(_COLOURS), 256) for _ in "RGB"
)
_INK, _PAPER = 32, 255
_SIDE, _MARGIN, _LINE, _SWATCH = 640, 16, 28, 36  # pixels
_FRAME_MS = 300


def _colour_numbers(rain: np.ndarray) -> np.ndarray:
    numbers = np.searchsorted(_RATES, rain, "right").astype(np.uint8)
    numbers[np.isnan(rain)] = len(_COLOURS) - 1
    return numbers


def _as_map(rain: np.ndarray, grid: Grid) -> np.ndarray:
    """[T, H, W] with north up and east to the right, and thinned to about what can be shown."""
    dims = list(grid.dims)
    if dims[0].lower().startswith(("x", "lon")):
        rain, dims = rain.swapaxes(1, 2), dims[::-1]
    rises = [
        dim in grid.coordinates and np.diff(grid.coordinates[dim].values).sum() * sign > 0
        for dim, sign in zip(dims, (1, -1), strict=True)
    ]
    down, across = ((max(rain.shape[1:]) // _SIDE or 1) * (-1 if flip else 1) for flip in rises)
    return rain[:, ::down, ::across]


def _background(height: int, font: Any) -> Image.Image:
    """The colour scale, below the room for a title and a map."""
    size = _SIDE + 2 * _MARGIN, height + 3 * _LINE + 2 * _MARGIN
    picture = Image.new("L", size, _PAPER)
    draw, top = ImageDraw.Draw(picture), height + _LINE + 2 * _MARGIN
    for number in range(len(_RATES) + 1):
        left = _MARGIN + number * _SWATCH
        draw.rectangle((left, top, left + _SWATCH, top + _MARGIN), number, _INK)
        if number:
            draw.text((left, top + _LINE), f"{_RATES[number - 1]:g}", _INK, font, "mm")
    draw.text((left + _SWATCH + _MARGIN, top + _MARGIN // 2), _LEGEND, _INK, font, "lm")
    return picture


def animate_nowcast(
    path: str | Path, past: np.ndarray, forecast: np.ndarray, radar: Radar, last: int | None = None
) -> None:
    """A GIF of the observed frames up to step `last` of `radar`, and then of the forecast.

    Pillow draws it, since Matplotlib would take longer than a small nowcast does.
    """
    check_replaceable(Path(path))
    frames = [*_as_map(past, radar.grid), *_as_map(forecast, radar.grid)]
    issued, font = radar.frame(last).time, ImageFont.load_default(15)
    height, width = (max(side * _SIDE // max(frames[0].shape), 1) for side in frames[0].shape)
    background = _background(height, font)
    left, top = (background.width - width) // 2, _MARGIN + _LINE

    def pictures() -> Iterator[Image.Image]:
        for lead, frame in enumerate(frames, 1 - len(past)):
            minutes = lead * radar.step_minutes
            text = f"{'Nowcast' if lead > 0 else 'Observed'}, {minutes:+g} min"
            if issued is not None:
                time = np.datetime_as_string(issued + np.timedelta64(round(60 * minutes), "s"), "m")
                text += f", {time.replace('T', ' ')} UTC"
            picture, rain = background.copy(), Image.fromarray(_colour_numbers(frame))
            picture.paste(rain.resize((width, height), Image.Resampling.NEAREST), (left, top))
            draw = ImageDraw.Draw(picture)
            draw.rectangle((left - 1, top - 1, left + width, top + height), outline=_INK)
            draw.text((picture.width // 2, top // 2), text, _INK, font, "mm")
            picture.putpalette(_PALETTE)
            yield picture

    first, *others = pictures()
    with atomic_path(Path(path)) as scratch:
        options: dict[str, Any] = {"duration": _FRAME_MS, "loop": 0, "comment": OUR_MARK}
        first.save(scratch, "GIF", save_all=True, append_images=others, optimize=False, **options)


def draw_frames(path: str | Path, frames: Mapping[str, np.ndarray]) -> None:
    """Frames [H, W] side by side, under their names."""
    from matplotlib.colors import BoundaryNorm, ListedColormap
    from matplotlib.figure import Figure

    *colours, uncovered = (f"#{colour}" for colour in _COLOURS)
    scale = ListedColormap(colours).with_extremes(bad=uncovered)
    norm = BoundaryNorm(_RATES, len(colours), extend="both")
    figure = Figure(figsize=(3.4 * len(frames) + 1, 3.6), layout="constrained")
    for axes, (name, rain) in zip(
        figure.subplots(1, len(frames), squeeze=False)[0], frames.items(), strict=True
    ):
        image = axes.imshow(rain, cmap=scale, norm=norm, interpolation="nearest")
        axes.set(xticks=[], yticks=[])
        axes.set_title(name, parse_math=False)
    figure.colorbar(image, ax=figure.axes, label=_LEGEND, ticks=_RATES, format="%g", shrink=0.9)
    save_figure(path, figure, dpi=100)
