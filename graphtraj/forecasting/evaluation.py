"""Scores a forecaster on recordings, beside the baselines."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from graphtraj.forecasting.baselines import KMeansOffsets, constant_velocity
from graphtraj.forecasting.forecaster import Forecaster
from graphtraj.forecasting.metrics import SCORES, score_paths
from graphtraj.forecasting.records import HORIZON, Trajectories
from graphtraj.forecasting.validation import check_scene_sizes
from graphtraj.forecasting.windows import Protocol, Windows
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.progress import with_progress

Scores = dict[str, dict[str, float]]  # by method, then by score

_AGENTS_AT_ONCE = 8192
_KMEANS_TARGETS = 20_000


def _kmeans(windows: Windows, half: int | None = None) -> KMeansOffsets | None:
    """Fitted to the targets of `windows`, or to every second agent among them."""
    chosen = windows.sample(_KMEANS_TARGETS)
    history, _, targets, future = windows[chosen]
    kept = np.ones(len(targets), bool) if half is None else _halves(windows, chosen) == half
    return KMeansOffsets(history[targets[kept]], future[kept]) if kept.any() else None


def _halves(windows: Windows, chosen: slice | np.ndarray) -> np.ndarray:
    """0 or 1 for each target, the same for all windows of an agent."""
    rows, _ = windows.rows(chosen)
    return windows.timeline.agent[rows[windows.is_scored[rows]]] % 2


def evaluate_forecaster(
    forecaster: Forecaster,
    recordings: Sequence[Trajectories],
    protocol: Protocol = "standard",
    training: Sequence[Trajectories] | None = None,
    progress: str | None = None,
) -> Scores:
    """The `SCORES` of the forecaster, of constant velocity and of k-means offsets, each with the
    number of `futures` that it gave and of `agents` scored.

    Args:
        forecaster: What to score.
        recordings: What to score it on.
        protocol: `"standard"` or `"social-gan"`.
        training: What k-means is fitted to. Without it, each half of the agents is forecast with
            the offsets of the other half.
        progress: The label of a progress bar, to show one.
    """
    windows = Windows(recordings, protocol)
    if len(windows) == 0:
        who = "no two agents are" if protocol == "social-gan" else "no agent is"
        names = ", ".join(recording.name for recording in recordings)
        raise InputError(
            f"{names}: {who} seen for 20 steps of 0.4 s in a row, so none can be scored"
        )
    check_scene_sizes(windows.timeline.sizes(windows.scenes))
    fits = (
        [_kmeans(Windows(training))] * 2 if training else [_kmeans(windows, 1), _kmeans(windows, 0)]
    )

    totals: dict[str, Counter[str]] = defaultdict(Counter)
    futures, agents = {}, int(windows.scored.sum())
    for seed, run in enumerate(with_progress(list(windows.runs(_AGENTS_AT_ONCE)), progress)):
        history, batch, targets, future = windows[run]
        methods = {
            forecaster.settings.model: forecaster.predict_scenes(
                history, batch, targets, seed
            ).paths
        }
        if (steps := methods[forecaster.settings.model].shape[2]) < HORIZON:
            raise InputError(
                f"this model forecasts {steps} steps, and the protocol needs {HORIZON}"
            )
        methods["constant velocity"] = constant_velocity(history[targets])
        if fits[0] and fits[1]:
            count = min(len(fits[0].offsets), len(fits[1].offsets))
            even, odd = (fit(history[targets])[:, :count] for fit in (fits[0], fits[1]))
            methods["k-means"] = np.where(_halves(windows, run).reshape(-1, 1, 1, 1), odd, even)
        for name, paths in methods.items():
            scores = score_paths(paths[:, :, :HORIZON], future, batch[targets])
            totals[name].update({key: value * len(targets) for key, value in scores.items()})
            futures[name] = paths.shape[1]
    return {
        name: {"agents": agents, "futures": futures[name]}
        | {key: total[key] / agents for key in SCORES}
        for name, total in totals.items()
    }


def mean_scores(by_scene: Mapping[str, Scores]) -> Scores:
    """The plain mean over the scenes, as the benchmark takes it, for the methods that all have."""
    first, *_ = scenes = list(by_scene.values())
    return {
        name: {"agents": sum(s[name]["agents"] for s in scenes), "futures": first[name]["futures"]}
        | {key: float(np.mean([s[name][key] for s in scenes])) for key in SCORES}
        for name in first
        if all(name in scores for scores in scenes)
    }
