"""`graphtraj demo`."""

from pathlib import Path
from typing import Annotated

import typer

from graphtraj.cli.output import print_scores
from graphtraj.runtime.errors import MissingExtraError


def demo(
    out: Annotated[Path, typer.Option("--out", "-o", help="Folder for the picture.")] = Path(
        "graphtraj-demo"
    ),
    seed: Annotated[int, typer.Option(min=0, help="Of the simulation.")] = 0,
) -> None:
    """Track a simulated crowd, print the scores and draw the result. Needs no data."""
    from graphtraj.tracking import Tracker, simulate_crowd
    from graphtraj.tracking.baselines import track_by_overlap
    from graphtraj.tracking.metrics import COMBINED, score_tracks
    from graphtraj.tracking.plots import draw_tracks

    video = simulate_crowd(seed=seed)
    assert video.detections is not None and video.labels is not None
    print(
        f"Simulated {len(set(video.labels.id))} people over {video.last} frames: "
        f"{len(video.detections):,} detections, with misses and false boxes."
    )
    tracks = Tracker.load().track_detections(video.detections, video.fps, progress="Tracking")
    draw_tracks(out / "tracks.png", video.detections, tracks)
    print(f"Found {len(set(tracks.id))} tracks, and drew them in {out / 'tracks.png'}.")
    results = {"graphtraj": tracks, "overlap": track_by_overlap(video.detections, video.fps)}
    try:
        print_scores(
            "Tracker", {n: score_tracks([video], [r])[COMBINED] for n, r in results.items()}
        )
    except MissingExtraError as error:
        print(f"No scores: {error}")
