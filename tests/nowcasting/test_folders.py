"""Folders as people have them."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from graphtraj.nowcasting import folders, read_events, read_radar, write_nowcast
from graphtraj.nowcasting.plots import animate_nowcast
from graphtraj.nowcasting.units import Hints
from graphtraj.runtime.errors import InputError
from tests.nowcasting.files import PLAIN, hints_for, times, write_frame, write_series

LEVELS = np.random.default_rng(0).integers(0, 20, (4, 6, 5), np.uint8)


@pytest.mark.parametrize("suffix", ["nc", "h5", "npy", "png"])
def test_a_messy_folder_reads_as_a_clean_one(tmp_path, suffix):
    folder = tmp_path / "My radar [2024]"
    paths = [write_frame(folder / ("day" * (n < 2)), LEVELS[n], n, suffix) for n in range(4)]
    paths[2].rename(paths[2].with_name(paths[2].name.upper()))
    clean = read_radar(folder, **hints_for(suffix))
    write_nowcast(folder / "next_202405020000.nc", clean.context(3), clean)
    animate_nowcast(folder / "next.gif", clean.context(3), clean.context(3), clean)
    (folder / f"latest.{suffix}").symlink_to(paths[3])
    (folder / "loop").symlink_to(folder)
    for name in (".DS_Store", "Thumbs.db", "notes.txt", f"._a.{suffix}", f"b.{suffix}.part"):
        (folder / name).write_bytes(b"junk")
    for name in ("thumbs/1.png", "1_Thumb.JPG", "@eaDir/1.png", "__MACOSX/1.png", "legend.png"):
        (folder / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (3, 3), "red").save(folder / name)
    np.save(folder / "mask.npy", LEVELS[0])
    write_series(
        folder / "terrain.nc",
        LEVELS[:1],
        "m",
        edit=lambda d: d.isel(time=0, drop=True).rename(rr="height"),
    )
    with pytest.warns(UserWarning, match="left out as no radar frame, with 2 more"):
        assert_array_equal(read_radar(folder, **hints_for(suffix)).context(3), LEVELS)


def test_pictures_beside_the_data_are_left_out_but_a_sequence_is_not(tmp_path):
    for step in range(4):
        write_frame(tmp_path / "a", LEVELS[step], step, "nc")
        write_frame(tmp_path / "a" / "plots", LEVELS[step], step, "png")
    with pytest.warns(UserWarning, match=r"with 3 more: .*\.png does not give its unit"):
        assert_array_equal(read_radar(tmp_path).context(3), LEVELS)
    write_frame(tmp_path / "b", LEVELS[0], 0, "npy")
    with pytest.raises(InputError, match=r"\.npy does not give its unit"):
        read_events(tmp_path)


@pytest.mark.parametrize("name", ["1.pgm", "1.pgm.gz", "1.gif", "1.h5"])
def test_an_empty_radar_file_is_no_stray(tmp_path, name):
    write_series(tmp_path / "a.nc", LEVELS)
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=f"{name} is damaged"):
        read_radar(tmp_path)


def test_linked_folders_are_followed_and_a_pipe_is_not_read(tmp_path):
    write_series(tmp_path / "elsewhere" / "a.nc", LEVELS)
    write_series(tmp_path / "archive" / "a.nc", LEVELS)
    (tmp_path / "archive" / "storm").symlink_to(tmp_path / "elsewhere")
    assert len(read_events(tmp_path / "archive")) == 2
    os.mkfifo(tmp_path / "archive" / "b.nc")
    with pytest.raises(InputError, match=r"b\.nc is no file"):
        read_events(tmp_path / "archive")


def test_only_recent_files_are_opened_where_names_give_the_time(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_RECENT", 3)
    north, south = (
        [write_frame(tmp_path / name, LEVELS[0], step, "npy") for step in range(count)]
        for name, count in (("north", 9), ("south", 5))
    )
    north[0].write_bytes(b"")

    def recent(until, by_folder):
        return list(folders.find_recent_frames(tmp_path, Hints(**PLAIN), until, by_folder))

    assert recent(None, False) == north[-3:]
    assert recent(None, True) == north[-3:] + south[-3:]
    assert recent(times(4)[3], True) == north[1:4] + south[1:4]


def test_names_that_contradict_their_files_are_not_relied_on(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_RECENT", 2)
    for step, frame in enumerate(LEVELS):  # named by when they were copied
        write_series(tmp_path / f"20250101120{9 - 2 * step}.nc", frame[None], when=times(4)[[step]])
    assert len(folders.find_recent_frames(tmp_path, Hints(), None, False)) == 4
