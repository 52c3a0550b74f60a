"""HOTA, MOTA and IDF1, by MOTChallenge's own scorer, `trackeval`."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from graphtraj.runtime.errors import InputError, import_extra
from graphtraj.tracking.boxes import iou
from graphtraj.tracking.records import Detections, Labels, Tracks, Video

Track = Callable[[Detections, float], Tracks]
Measures = list[dict[str, Any]]

COMBINED = "all"
_PEDESTRIAN, _OCCLUDER, _LAST_CLASS = 1, 9, 13


def import_trackeval() -> Any:
    with contextlib.redirect_stdout(io.StringIO()):  # it reports on benchmarks that it cannot load
        return import_extra("trackeval", "scores")


def _by_frame(rows: Labels | Tracks, frames: np.ndarray, **columns: np.ndarray) -> dict[str, Any]:
    """The scorer's raw data: ids, boxes and `columns`, each as a list with an array for each frame.
    Identities are renumbered, since the scorer allocates by the largest."""
    identity = np.unique(rows.id, return_inverse=True)[1] + 1
    if isinstance(rows, Labels):  # each label of identity -1 stands alone
        identity[rows.id == -1] = identity.max(initial=0) + 1 + np.arange((rows.id == -1).sum())
    order = np.argsort(rows.frame, kind="stable")
    cuts = np.searchsorted(rows.frame[order], frames[1:])
    columns |= {"ids": identity, "dets": rows.boxes}
    return {name: np.split(column[order], cuts) for name, column in columns.items()}


def _preprocessed(trackeval: Any, video: Video, tracks: Tracks) -> dict[str, Any]:
    """MOTChallenge's preprocessing, which drops the boxes that match a distractor."""
    if (labels := video.labels) is None:
        raise InputError(f"{video.name} has no labels to score against")
    tracks = tracks.between(video.first, video.last)
    frames = np.union1d(labels.frame, tracks.frame)
    # Whatever is flagged as scored counts, whichever class the folder gives it.
    known = (labels.category > _PEDESTRIAN) & (labels.category <= _LAST_CLASS)
    category = np.where(labels.scored, _PEDESTRIAN, np.where(known, labels.category, _OCCLUDER))
    truth = _by_frame(labels, frames, classes=category, extras=labels.scored.astype(int))
    truth["extras"] = [{"zero_marked": flags} for flags in truth["extras"]]
    ones = np.ones(len(tracks), int)
    found = _by_frame(tracks, frames, classes=ones, confidences=ones)
    raw = {f"gt_{key}": value for key, value in truth.items()}
    raw |= {f"tracker_{key}": value for key, value in found.items()}
    raw["similarity_scores"] = list(map(iou, truth["dets"], found["dets"], strict=True))
    with tempfile.NamedTemporaryFile() as stand_in:  # the scorer looks for its labels at once
        dataset = trackeval.datasets.MotChallenge2DBox(
            {
                "GT_LOC_FORMAT": stand_in.name.replace("{", "{{").replace("}", "}}"),
                "TRACKERS_TO_EVAL": [],
                "SEQ_INFO": {"video": len(truth["ids"])},
                "BENCHMARK": "MOT20" if video.name.startswith("MOT20") else "MOT17",
                "PRINT_CONFIG": False,
            }
        )
    raw |= {"num_timesteps": len(truth["ids"]), "seq": "video"}
    return dataset.get_preprocessed_seq_data(raw, "pedestrian")


def _summary(
    hota: dict[str, Any], clear: dict[str, Any], identity: dict[str, Any]
) -> dict[str, float]:
    shares = {name: hota[name].mean() for name in ("HOTA", "DetA", "AssA")}
    shares |= {"MOTA": clear["MOTA"], "IDF1": identity["IDF1"]}
    return {name: 100 * float(share) for name, share in shares.items()} | {
        "IDSW": int(clear["IDSW"])
    }


def _metrics(trackeval: Any) -> list[Any]:
    kinds = trackeval.metrics.HOTA, trackeval.metrics.CLEAR, trackeval.metrics.Identity
    return [kind({"PRINT_CONFIG": False}) for kind in kinds]


def measure_tracks(video: Video, tracks: Tracks) -> Measures:
    """The counts behind one video's scores, as JSON values."""
    trackeval = import_trackeval()
    data = _preprocessed(trackeval, video, tracks)
    found = (metric.eval_sequence(data) for metric in _metrics(trackeval))
    return [{name: np.asarray(value).tolist() for name, value in one.items()} for one in found]


def pool_measures(
    names: Sequence[str], measures: Sequence[Measures]
) -> dict[str, dict[str, float]]:
    """As `score_tracks`, from `measure_tracks` of the videos with these `names`."""
    found = [[{key: np.asarray(v) for key, v in one.items()} for one in row] for row in measures]
    if not any(clear["CLR_TP"] + clear["CLR_FN"] for _, clear, _ in found):
        raise InputError("there are no scored labels in these frames")
    pooled = [
        metric.combine_sequences(dict(enumerate(column)))
        for metric, column in zip(
            _metrics(import_trackeval()), zip(*found, strict=True), strict=True
        )
    ]
    names = [name if name != COMBINED else f"{COMBINED}/" for name in names]
    return {
        name: _summary(*row) for name, row in zip([*names, COMBINED], [*found, pooled], strict=True)
    }


def score_tracks(videos: Sequence[Video], results: Sequence[Tracks]) -> dict[str, dict[str, float]]:
    """HOTA, DetA, AssA, MOTA and IDF1 in percent, and identity switches, for each video by name and
    pooled under `"all"`. Only the frames from each video's `first` to its `last` count."""
    measures = [measure_tracks(*pair) for pair in zip(videos, results, strict=True)]
    return pool_measures([video.name for video in videos], measures)


def measure_trackers(trackers: Mapping[str, Track], video: Video) -> dict[str, Measures]:
    """`measure_tracks` for each named function from detections and a frame rate to tracks."""
    import_trackeval()
    if (detections := video.detections) is None:
        raise InputError(f"{video.name} has no detections to track: det/det.txt is missing")
    return {
        name: measure_tracks(video, track(detections, video.fps))
        for name, track in trackers.items()
    }


def pool_trackers(
    trackers: Iterable[str], names: Sequence[str], found: Collection[Mapping[str, Measures]]
) -> dict[str, dict[str, dict[str, float]]]:
    """`pool_measures` for each tracker, from what `measure_trackers` found on the named videos."""
    return {name: pool_measures(names, [one[name] for one in found]) for name in trackers}
