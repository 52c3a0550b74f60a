"""Pictures and animations of rain."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from PIL import Image

from graphtraj.nowcasting.formats.detection import OUR_MARK
from graphtraj.nowcasting.records import Grid, Radar
from graphtraj.runtime.files import atomic_path

_RATES = 0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64  # mm/h
_MOST_PIXELS = 900  # to a side of the picture
_FRAME_MS = 300


def _show(axes: Any, rain: np.ndarray) -> Any:
    colours = ["white", *colormaps["viridis_r"](np.linspace(0.05, 0.95, len(_RATES) - 1)), "red"]
    scale = ListedColormap(colours).with_extremes(bad="0.8")
    axes.set(xticks=[], yticks=[])
    norm = BoundaryNorm(_RATES, len(colours), extend="both")
    return axes.imshow(rain, cmap=scale, norm=norm, interpolation="nearest")


def _colour_bar(figure: Figure, image: Any) -> None:
    label = "mm/h (grey: no coverage)"
    figure.colorbar(image, ax=figure.axes, label=label, ticks=_RATES, format="%g", shrink=0.9)


def _as_map(rain: np.ndarray, grid: Grid) -> np.ndarray:
    """[T, H, W] with north up and east to the right, in no more pixels than can be shown."""
    dims = list(grid.dims)
    if dims[0].lower().startswith(("x", "lon")):
        rain, dims = rain.swapaxes(1, 2), dims[::-1]
    rises = [
        dim in grid.coordinates and np.diff(grid.coordinates[dim].values).sum() * sign > 0
        for dim, sign in zip(dims, (1, -1), strict=True)
    ]
    down, across = (-(-max(rain.shape[1:]) // _MOST_PIXELS) * (-1 if flip else 1) for flip in rises)
    return rain[:, ::down, ::across]


def animate_nowcast(
    path: str | Path, past: np.ndarray, forecast: np.ndarray, radar: Radar, last: int | None = None
) -> None:
    """A GIF of the observed frames up to step `last` of `radar`, and then of the forecast."""
    frames = [*_as_map(past, radar.grid), *_as_map(forecast, radar.grid)]
    issued = radar.frames[radar.last if last is None else last].time
    figure = Figure(figsize=(7.5, 6.4), layout="constrained")
    canvas, axes = FigureCanvasAgg(figure), figure.subplots()
    image, title = _show(axes, frames[0]), axes.set_title("Observed")
    _colour_bar(figure, image)
    canvas.draw()
    figure.set_layout_engine("none")
    title.set_text("")
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)

    def pictures() -> Iterator[Image.Image]:
        for lead, frame in enumerate(frames, 1 - len(past)):
            minutes = lead * radar.step_minutes
            text = f"{'Nowcast' if lead > 0 else 'Observed'}, {minutes:+g} min"
            if issued is not None:
                time = np.datetime_as_string(issued + np.timedelta64(round(60 * minutes), "s"), "m")
                text += f", {time.replace('T', ' ')} UTC"
            image.set_data(frame)
            title.set_text(text)
            canvas.restore_region(background)
            for artist in (image, title, *axes.spines.values()):
                axes.draw_artist(artist)
            yield Image.fromarray(np.array(canvas.buffer_rgba())).quantize(64)

    first, *others = pictures()
    with atomic_path(Path(path)) as scratch:
        options: dict[str, Any] = {"duration": _FRAME_MS, "loop": 0, "comment": OUR_MARK}
        first.save(scratch, "GIF", save_all=True, append_images=others, **options)


def draw_frames(path: str | Path, frames: Mapping[str, np.ndarray]) -> None:
    """Frames [H, W] side by side, under their names."""
    figure = Figure(figsize=(3.4 * len(frames) + 1, 3.6), layout="constrained")
    for axes, (name, rain) in zip(
        figure.subplots(1, len(frames), squeeze=False)[0], frames.items(), strict=True
    ):
        image = _show(axes, rain)
        axes.set_title(name, parse_math=False)
    _colour_bar(figure, image)
    with atomic_path(Path(path)) as scratch:
        figure.savefig(scratch, dpi=100)
