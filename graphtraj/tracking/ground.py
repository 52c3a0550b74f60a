"""From tracks in an image to positions on the ground, in metres, as the forecaster takes them."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphtraj.runtime.arrays import as_array, as_number, check_kind
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables import read_table, text_cells, write_rows
from graphtraj.tracking.boxes import are_shares, centres
from graphtraj.tracking.records import Tracks

_DEGENERATE = 1e-9  # a singular value, relative to the largest


class Positions(NamedTuple):
    """The first arguments of `forecasting.as_trajectories`."""

    frame: np.ndarray
    id: np.ndarray
    position: np.ndarray
    """In metres, [N, 2]."""


def _homogeneous(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)


def project(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`points` [..., 2] through a `homography` [3, 3]. Its inverse leads back."""
    mapped = _homogeneous(points) @ homography.T
    return mapped[..., :2] / mapped[..., 2:]


def _centring(points: np.ndarray) -> np.ndarray:
    spread, (x, y) = points.std(0).max() or 1.0, points.mean(0)
    return np.array([[1, 0, -x], [0, 1, -y], [0, 0, spread]]) / spread


def fit_homography(pixels: Any, metres: Any) -> np.ndarray:
    """The homography [3, 3] from four or more points of the ground in the image, [N, 2], to the
    same points on a map, [N, 2], by the normalised direct linear transform."""
    pixels = as_array(pixels, "pixels", np.float64, ("N", 2))
    metres = as_array(metres, "metres", np.float64, (len(pixels), 2))
    problem = "a homography needs four or more points, with no three of the four on a line"
    if len(pixels) < 4 or not np.isfinite([pixels, metres]).all():
        raise InputError(problem)
    from_pixels, from_metres = _centring(pixels), _centring(metres)
    source, target = _homogeneous(project(from_pixels, pixels)), project(from_metres, metres)
    blank = np.zeros_like(source)
    equations = np.block(
        [[source, blank, -target[:, :1] * source], [blank, source, -target[:, 1:] * source]]
    )
    strengths, directions = np.linalg.eigh(equations.T @ equations)
    centred = directions[:, 0].reshape(3, 3)
    if strengths[1] < _DEGENERATE * strengths[-1] or np.linalg.cond(centred) > 1e6:
        raise InputError(problem)
    return np.linalg.inv(from_metres) @ centred @ from_pixels


def read_homography(path: str | Path) -> np.ndarray:
    """Three rows of three numbers; or four or more rows of a point's x and y in pixels and then in
    metres."""
    table = read_table(Path(path))
    values = table.numbers(range(table.width), [f"column {n + 1}" for n in range(table.width)])
    if values.shape == (3, 3):
        return values
    if table.width != 4:
        raise InputError(
            f"{path} must hold a 3 x 3 matrix, or rows of x and y in pixels and then in metres"
        )
    return fit_homography(values[:, :2], values[:, 2:])


def on_ground(tracks: Tracks, homography: Any = None, scale: float | None = None) -> Positions:
    """Where the tracks are.

    Args:
        tracks: Of a camera that stands still.
        homography: From pixels to metres, [3, 3], for the middle of each box's bottom.
        scale: Or metres a pixel, for a view from above and the centre of each box.
    """
    check_kind(tracks, Tracks, "read_tracks or Tracker.track")
    if (homography is None) == (scale is None):
        raise InputError("give either a homography or a scale")
    if are_shares(tracks.boxes):
        raise InputError("these boxes are shares of the image, not pixels. Track with --image-size")
    if scale is not None:
        scale = as_number(scale, "the scale", 1e-9, 1e6, "metres a pixel")
        return Positions(tracks.frame, tracks.id, scale * centres(tracks.boxes))
    homography = as_array(homography, "homography", np.float64, (3, 3))
    if not np.isfinite(homography).all() or np.linalg.det(homography) == 0:
        raise InputError("the homography must be finite, and have an inverse")
    left, top, width, height = tracks.boxes.T  # by columns, five times as fast as `feet`
    mapped = homography @ np.stack([left + width / 2, top + height, np.ones(len(left))])
    frame, identity, sides = tracks.frame, tracks.id, (mapped[2] > 0, mapped[2] < 0)
    is_below = max(sides, key=np.count_nonzero)
    if not is_below.all():
        warnings.warn(f"{(~is_below).sum()} boxes above the horizon are left out", stacklevel=2)
        frame, identity, mapped = frame[is_below], identity[is_below], mapped[:, is_below]
    return Positions(frame, identity, (mapped[:2] / mapped[2]).T)


def write_positions(path: str | Path, positions: Positions) -> None:
    """Write a CSV of frame, id, x and y, which `graphtraj forecast` reads."""
    rows = positions.frame, text_cells(positions.id), *positions.position.T
    write_rows(path, "%d,%s,%.4f,%.4f\n", rows, "frame,id,x,y\n")
