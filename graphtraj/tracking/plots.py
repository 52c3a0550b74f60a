"""Pictures of detections and tracks."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from graphtraj.runtime.figures import save_figure
from graphtraj.tracking.boxes import feet
from graphtraj.tracking.records import Detections, Tracks


def draw_tracks(path: str | Path, detections: Detections, tracks: Tracks) -> None:
    """Save a picture of the detections' foot points, beside the tracks made of them."""
    figure = Figure(figsize=(12, 4), layout="constrained")
    before, after = figure.subplots(1, 2, sharex=True, sharey=True)
    before.scatter(*feet(detections.boxes).T, s=3, color="0.45", linewidths=0)
    before.set(title=f"{len(detections):,} detections", xlabel="x (pixels)", ylabel="y (pixels)")

    colours, identities = colormaps["tab10"], np.unique(tracks.id)
    for number, identity in enumerate(identities):
        x, y = feet(tracks.boxes[tracks.id == identity]).T
        after.plot(
            x,
            y,
            color=colours(number % colours.N),
            linewidth=1.2,
            marker="o",
            markevery=[-1],
            markersize=4,
        )
    filled = feet(tracks.boxes[tracks.filled]).T
    after.scatter(*filled, s=2, color="black", linewidths=0, zorder=3, label="filled in")
    dropped = feet(np.delete(detections.boxes, tracks.row[~tracks.filled], axis=0)).T
    after.scatter(*dropped, s=8, color="0.7", marker="x", linewidths=0.6, label="left out")
    after.set(title=f"{len(identities):,} tracks", xlabel="x (pixels)")
    after.legend(loc="upper right", markerscale=2.5, ncols=2)
    after.invert_yaxis()
    for axes in (before, after):
        axes.set_aspect("equal")
    save_figure(path, figure)
