"""Tables with a column or a line that could be taken for something else."""

import numpy as np
import pandas as pd
import pytest

from graphtraj import Forecaster, InputError, Tracker
from graphtraj.forecasting import read_trajectories
from graphtraj.tracking import read_detections, read_labels

FRAME, ID = np.repeat(np.arange(1, 31), 3), np.tile([1, 2, 3], 30)
BOXES = pd.DataFrame(
    {
        "frame": FRAME,
        "id": ID,
        "left": 300.5 * ID + 2 * FRAME,
        "top": 100.25 * ID,
        "width": 40.5 + ID,
        "height": 90.5 + ID,
        "score": 0.5 + ID / 8,
    }
)
WALKS = pd.DataFrame({"frame": FRAME, "id": ID, "x": 0.5 * FRAME, "y": 1.5 * ID})
SIDES = ["left", "top", "width", "height"]


@pytest.fixture
def saved(tmp_path):
    def save(table, title="", **options):
        (tmp_path / "table.csv").write_text(title + table.to_csv(**{"index": False, **options}))
        return tmp_path / "table.csv"

    return save


def assert_reads_as(found, table):
    np.testing.assert_array_equal(found.frame, table.frame)
    np.testing.assert_array_equal(found.boxes, table[SIDES])
    np.testing.assert_array_equal(found.score, table.score)


@pytest.mark.parametrize(
    "table",
    [
        BOXES.sample(frac=1, random_state=0),
        BOXES[BOXES.id > 1],
        BOXES[::-1].assign(id=-1),
        pd.concat([rows.reset_index(drop=True) for _, rows in BOXES.groupby("frame")]),
    ],
    ids=["shuffled", "filtered", "reversed", "restarted"],
)
def test_an_index_in_any_order_is_not_the_frame(saved, table):
    assert_reads_as(read_detections(saved(table, index=True, header=False)), table)


@pytest.mark.parametrize(
    "table",
    [
        BOXES.assign(w=1920, h=1080),
        BOXES.rename(columns={"width": "w", "height": "h"}).assign(width=1920, height=1080),
        BOXES.assign(x=-1, y=-1),
        BOXES.assign(name=[f"image{frame}.jpg" for frame in FRAME]),
        BOXES.assign(note=["two\nlines", *[""] * 89]),
    ],
    ids=["w of the image", "width of the image", "unset x", "file names", "note"],
)
def test_other_columns_change_nothing(saved, table):
    found = read_detections(saved(table))
    assert_reads_as(found, BOXES)
    assert found.category is None


@pytest.mark.parametrize(
    "title", ['"My camera\n', "1920,1080,30\n", "Video 12 at 25 fps 1920 x 1080\n"]
)
def test_a_title_may_hold_numbers_and_quotation_marks(saved, title):
    assert_reads_as(read_detections(saved(BOXES, title)), BOXES)


@pytest.mark.parametrize("name", ["type", "obj_class", "Class Label", "category_id"])
def test_usual_names_for_the_class(saved, name):
    found = read_detections(saved(BOXES.assign(**{name: ID % 2})))
    np.testing.assert_array_equal(found.category, ID % 2)


def test_numbered_columns_are_an_embedding(saved):
    vectors = np.random.default_rng(0).normal(size=(90, 16)).round(3)
    table = BOXES.assign(**{f"emb{n}": column for n, column in enumerate(vectors.T)})
    found = read_detections(saved(table)).embedding
    np.testing.assert_allclose(found / found[:, :1], vectors / vectors[:, :1], rtol=1e-4)


def test_a_bad_first_row_is_not_a_title(saved):
    table = BOXES.astype(object)
    table.loc[0, ["top", "width", "height", "score", "id"]] = "#N/A"
    with pytest.raises(InputError, match="line 2"):
        read_detections(saved(table))


def test_labels_as_corners_without_a_header_are_refused(saved):
    corners = BOXES.assign(width=BOXES.left + BOXES.width, height=BOXES.top + BOXES.height)
    with pytest.raises(InputError, match="look like corners"):
        read_labels(saved(corners, header=False))


def with_times(seconds):
    return BOXES.assign(frame=seconds).rename(columns={"frame": "time_s"})


def test_a_time_for_each_box_needs_the_frame_rate(saved):
    path = saved(with_times(FRAME / 25 + ID * 1e-4))
    with pytest.raises(InputError, match="--fps"):
        read_detections(path)
    assert_reads_as(read_detections(path, fps=25), BOXES)


def test_times_too_coarse_to_part_the_frames_are_refused(saved):
    with pytest.raises(InputError, match="whole seconds"):
        read_detections(saved(with_times(1_700_000_000 + FRAME // 10)))


def test_labels_are_timed_as_their_detections_are(saved):
    dated = with_times(1_700_000_000 + FRAME / 25)
    detections = read_detections(saved(dated))
    np.testing.assert_array_equal(read_labels(saved(dated[30:]), detections).frame, FRAME[30:])
    with pytest.raises(InputError, match="both timestamps"):
        read_labels(saved(BOXES), detections)


@pytest.mark.parametrize(
    "table",
    [
        WALKS.assign(object="person"),
        WALKS.assign(ms=np.linspace(8, 12, 90)),
        WALKS.assign(world_x=WALKS.x, world_y=WALKS.y, x=30 * WALKS.x, y=30 * WALKS.y),
    ],
    ids=["kind of object", "time taken", "pixels beside metres"],
)
def test_other_columns_leave_trajectories_alone(saved, table):
    found, clean = (read_trajectories(saved(one), dt=0.4) for one in (table, WALKS))
    np.testing.assert_array_equal(found.position, clean.position)
    np.testing.assert_array_equal(found.frame, clean.frame)
    np.testing.assert_array_equal(found.id, clean.id)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Tracker.load(5), "must name a file"),
        (lambda: Tracker.load().track(BOXES[SIDES], FRAME.astype("M8[s]")), "not times"),
        (lambda: Tracker.load().track(BOXES[SIDES], pd.array([None, *FRAME[1:]])), "frame"),
        (lambda: Tracker.load().track(BOXES[SIDES], FRAME, rounding=["exact"]), "rounding"),
        (lambda: Tracker.load().track_detections(BOXES), "expected Detections"),
        (lambda: Forecaster.load(BOXES), "must name a file"),
    ],
)
def test_arguments_of_the_wrong_kind_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
