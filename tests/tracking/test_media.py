"""Pictures in and out, and positions on the ground."""

import numpy as np
import pytest
import torch
from PIL import Image

from graphtraj.runtime.errors import InputError
from graphtraj.tracking import Detections, Tracks, fit_homography, on_ground, render_tracks
from graphtraj.tracking.embedding import embed_detections
from graphtraj.tracking.frames import read_frames, video_fps, write_video
from graphtraj.tracking.ground import project, read_homography
from graphtraj.tracking.rendering import colour_of, rendered_frames

VIEW = np.array([[0.02, 0.001, -5], [0.002, -0.05, 30], [0, 0.004, -0.4]])  # its horizon: y = 100


def one_track(frames):
    boxes = np.array([[10.0 + 4 * frame, 20, 30, 40] for frame in frames])
    return Tracks(np.array(frames), boxes, np.ones(len(frames), int), np.arange(len(frames)))


def pictures():
    """Red on the left, and on the right a green that tells the frame."""
    for frame in range(1, 6):
        picture = Image.new("RGB", (161, 101), (0, 40 * frame, 0))
        picture.paste((250, 0, 0), (0, 0, 80, 101))
        yield picture


@pytest.fixture(params=["folder", "video"])
def source(request, tmp_path):
    if request.param == "video":
        write_video(tmp_path / "in.mp4", pictures(), 12.5)
        return tmp_path / "in.mp4"
    for frame, picture in enumerate(pictures(), 1):
        picture.save(tmp_path / f"shot{frame}.png")
    return tmp_path


class MeanColour(torch.nn.Module):
    def forward(self, crops):
        return 255 * crops.mean((2, 3))


@pytest.mark.parametrize("unit", [1, [161, 101, 161, 101]])
def test_each_detection_gets_its_own_crop(source, unit):
    boxes = np.array([[100, 10, 30, 50], [-20, 10, 60, 500], [150, 90, 30, 30]]) / unit
    boxes[1, 3] = min(boxes[1, 3], 1.9 * boxes[0, 3] / 50 * 101)
    found = embed_detections(Detections(np.array([4, 1, 2]), boxes), source, MeanColour())
    np.testing.assert_allclose(found, [[0, 160, 0], [250, 0, 0], [0, 80, 0]], atol=8)
    with pytest.raises(InputError, match="has no frame 6"):
        embed_detections(Detections(np.array([6]), boxes[:1]), source, MeanColour())


def test_timm_tells_colours_apart(source):
    pytest.importorskip("timm", reason="needs the timm extra")
    boxes = np.array([[10.0, 10, 30, 50], [40, 30, 30, 50], [100, 10, 30, 50]])
    red, also_red, green = embed_detections(Detections(np.array([1, 3, 3]), boxes), source)
    assert 5 * np.linalg.norm(red - also_red) < np.linalg.norm(red - green)


def test_turned_and_deep_pictures(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "1.jpg", exif=turned)
    Image.fromarray(np.uint16([[3000, 6000, 9000]])).save(tmp_path / "2.png")
    (_, upright), (_, deep) = read_frames(tmp_path)
    assert upright.size == (20, 40) and np.asarray(deep)[0, :, 0].tolist() == [0, 127, 255]
    with pytest.raises(InputError, match="begins at frame 1, but the tracks at 0"):
        list(rendered_frames(one_track([0, 1]), 10, tmp_path))


def test_boxes_are_drawn_in_their_own_frames(source):
    drawn = dict(rendered_frames(one_track([2, 3]), 10, source))
    assert list(drawn) == [1, 2, 3, 4, 5]
    on_left_side = [drawn[f].getpixel((10 + 4 * f, 40)) == colour_of(1) for f in drawn]
    assert on_left_side == [False, True, True, False, False]


@pytest.mark.parametrize("name", ["out.mp4", "out.gif"])
def test_a_video_without_a_background_skips_long_pauses(tmp_path, name):
    render_tracks(
        tmp_path / name,
        Tracks(np.array([0, 10**12]), np.ones((2, 4)), *np.ones((2, 2), int)),
        fps=2,
    )
    frames = [np.asarray(picture) for _, picture in read_frames(tmp_path / name)]
    assert [frame.max() > 150 for frame in frames] == [True, False, False, False, False, True]


def test_a_failed_render_keeps_the_old_file(source, tmp_path):
    out = tmp_path / "out.mp4"
    render_tracks(out, one_track([1, 5]), source)
    assert video_fps(out) == (30 if source.is_dir() else 12.5)
    before = out.read_bytes()
    with pytest.raises(InputError, match="ends at frame 5, but the tracks go on to 9"):
        render_tracks(out, one_track([1, 9]), source)
    assert out.read_bytes() == before
    out.write_bytes(before[:100])
    with pytest.raises(InputError, match="is damaged"):
        list(read_frames(out))


@pytest.mark.parametrize("count", [4, 30])
def test_a_homography_is_recovered_from_points(count):
    pixels = np.random.default_rng(count).uniform(200, 1000, (count + 5, 2))
    metres = project(VIEW, pixels) + 5e6
    found = fit_homography(pixels[:count], metres[:count])
    np.testing.assert_allclose(project(found, pixels), metres, atol=1e-3, rtol=0)
    with pytest.raises(InputError, match="on a line"):
        fit_homography([[0, 0], [1, 1], [2, 2], [0, 5]], metres[:4])


def test_a_file_of_points(tmp_path):
    file = tmp_path / "points.csv"
    file.write_text("0, 0, 0, 0\n1000, 0, 20.5, 0\n0, 800, 0, 16\n1000, 800, 20.5, 16\n")
    np.testing.assert_allclose(project(read_homography(file), np.array([500, 400])), [10.25, 8])
    file.write_text("0;0;0;0\n1.000;0;20,5;0\n0;800;0;16\n1.000;800;20,5;16\n")
    with pytest.raises(InputError, match="may separate thousands"):
        read_homography(file)


def test_positions_on_the_ground():
    boxes = np.array([[100.0, 200, 40, 100], [300, 300, 40, 100], [0, 0, 40, 50]])
    tracks = Tracks(np.ones(3, int), boxes, np.arange(3), np.arange(3))
    assert on_ground(tracks, scale=0.1).position[0].tolist() == [12, 25]
    with pytest.warns(UserWarning, match="1 boxes above the horizon"):
        found = on_ground(tracks, -VIEW)
    np.testing.assert_allclose(found.position[0], np.array([-2.3, 15.24]) / 0.8)
    assert found.id.tolist() == [0, 1]
