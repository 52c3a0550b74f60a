from dataclasses import replace

import numpy as np
import pytest

from graphtraj.tracking import Labels, Tracks, Video, read_videos
from graphtraj.tracking.baselines import available_baselines, track_by_overlap
from graphtraj.tracking.metrics import score_tracks
from graphtraj.tracking.records import Detections
from tests.helpers import evaluate_trackers, walkers


def labelled(first=1):
    boxes, frame, person = walkers(range(first, first + 10), people=2)
    ones = np.ones(20, int)
    labels = Labels(frame, boxes, person * 10**9, ones > 0, 3 * ones, ones)
    video = Video("cars", 30, first, first + 9, Detections(frame, boxes), labels)
    return video, Tracks(frame, boxes, person + 1, np.arange(20))


@pytest.mark.parametrize("first", [0, 10**12])
def test_scores_worked_out_by_hand(first):
    video, tracks = labelled(first)
    switched = replace(
        tracks, id=np.where((tracks.id == 2) & (tracks.frame >= first + 5), 3, tracks.id)
    )
    assert score_tracks([video], [switched])["cars"] == pytest.approx(
        {"HOTA": 100 * 0.75**0.5, "DetA": 100, "AssA": 75, "MOTA": 95, "IDF1": 75, "IDSW": 1}
    )
    assert score_tracks([video], [tracks[:0]])["all"]["HOTA"] == 0


@pytest.mark.parametrize(("category", "mota"), [(7, 100), (3, 0)])
def test_a_box_on_a_distractor_is_no_false_positive(category, mota):
    video, tracks = labelled()
    scored = tracks.id == 1
    video = replace(
        video, labels=replace(video.labels, scored=scored, category=np.where(scored, 1, category))
    )
    assert score_tracks([video], [tracks])["all"]["MOTA"] == mota


def test_the_overlap_baseline_follows_clean_boxes():
    assert evaluate_trackers({"it": track_by_overlap}, [labelled()[0]])["it"]["all"]["HOTA"] == 100


@pytest.mark.peers
def test_bytetrack_scores_what_others_measured(real_data):
    pytest.importorskip("trackers", reason="needs `make peers`")
    videos = [video.halves()[1] for video in read_videos(real_data / "mot" / "MOT17-FRCNN")]
    scores = evaluate_trackers({"it": available_baselines(2, 20)["ByteTrack"]}, videos)
    assert scores["it"]["all"]["HOTA"] == pytest.approx(50.7, abs=0.15)
