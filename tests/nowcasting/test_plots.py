import numpy as np
from PIL import Image

from graphtraj.nowcasting import read_radar
from graphtraj.nowcasting.plots import animate_nowcast
from tests.nowcasting.files import write_series


def test_the_animation_has_north_up_and_the_scale_s_colours(tmp_path):
    rain = np.tile([[0, 1], [np.nan, 70]], (2, 1, 1))  # y rises, so the second row is north
    radar = read_radar(write_series(tmp_path / "a.nc", rain))
    animate_nowcast(tmp_path / "a.gif", rain, rain[:1, :, ::-1], radar)
    with Image.open(tmp_path / "a.gif") as animation:
        corners = []
        for number in (1, 2):
            animation.seek(number)
            corners.append(np.asarray(animation.convert("RGB"))[200:501:300, 200:501:300])
    assert corners[0].tobytes().hex(" ", 3) == "cccccc ff0000 ffffff 25ab82"
    np.testing.assert_array_equal(corners[1], corners[0][:, ::-1])
