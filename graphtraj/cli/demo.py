"""`graphtraj demo`."""

from pathlib import Path
from typing import Annotated

import typer

from graphtraj.cli.options import Device
from graphtraj.cli.output import print_forecast_scores, print_nowcast_scores, print_scores
from graphtraj.runtime.errors import MissingExtraError
from graphtraj.runtime.files import check_output


def demo(
    out: Annotated[Path, typer.Option("--out", "-o", help="Folder for the pictures.")] = Path(
        "graphtraj-demo"
    ),
    seed: Annotated[int, typer.Option(min=0, help="Of the simulation.")] = 0,
    device: Device = "cpu",
) -> None:
    """Track, forecast and nowcast on simulated data, print the scores and draw the results."""
    check_output(out / "tracks.png", [])
    _track(out, seed, device)
    _forecast(out, seed, device)
    _nowcast(out, seed, device)


def _nowcast(out: Path, seed: int, device: str) -> None:
    from graphtraj.nowcasting import Nowcaster, simulate_rain
    from graphtraj.nowcasting.evaluation import evaluate_nowcaster
    from graphtraj.nowcasting.plots import animate_nowcast, draw_frames

    radar, nowcaster = simulate_rain(seed=seed), Nowcaster.load(device=device)
    past = radar.context(5)
    forecast = nowcaster.predict(past)
    frames = {"Now": past[-1], "Nowcast for +30 min": forecast[5], "What came": radar.read([11])[0]}
    draw_frames(out / "rain.png", frames)
    animate_nowcast(out / "rain.gif", past, forecast, radar, 5)
    print(f"Simulated drifting showers, and drew a nowcast in {out / 'rain.png'} and rain.gif.")
    print_nowcast_scores({radar.name: evaluate_nowcaster(nowcaster, radar)})
    print("The model has seen only real rain.")


def _forecast(out: Path, seed: int, device: str) -> None:
    from graphtraj.forecasting import Forecaster, simulate_walkers
    from graphtraj.forecasting.evaluation import evaluate_forecaster
    from graphtraj.forecasting.plots import draw_forecast

    walkers = simulate_walkers(people=40, steps=160, seed=seed)
    forecaster = Forecaster.load(device=device)
    result = forecaster.predict_table(walkers, at=float(walkers.frame[len(walkers) // 2]))
    draw_forecast(out / "futures.png", walkers, result)
    print(
        f"Simulated {len(set(walkers.id))} people who cross a square, and drew the futures of "
        f"{len(result.last)} of them in {out / 'futures.png'}."
    )
    print_forecast_scores({"simulated": evaluate_forecaster(forecaster, [walkers])})
    print("The model has seen only real people. K-means was fitted to this crowd.")


def _track(out: Path, seed: int, device: str) -> None:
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
    tracks = Tracker.load(device=device).track_detections(
        video.detections, video.fps, progress="Tracking"
    )
    draw_tracks(out / "tracks.png", video.detections, tracks)
    print(f"Found {len(set(tracks.id))} tracks, and drew them in {out / 'tracks.png'}.")
    results = {"graphtraj": tracks, "overlap": track_by_overlap(video.detections, video.fps)}
    try:
        print_scores(
            "Tracker", {n: score_tracks([video], [r])[COMBINED] for n, r in results.items()}
        )
    except MissingExtraError as error:
        print(f"No scores: {error}")
