"""What holds for any frames in any format."""

import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal

from graphtraj.nowcasting import read_radar
from graphtraj.nowcasting.formats import blocks, netcdf
from graphtraj.runtime.errors import InputError
from tests.nowcasting.files import SUFFIXES, hints_for, times, write_frame, write_series

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=8)
LEVELS = np.random.default_rng(0).integers(1, 200, (3, 40, 50), np.uint8)


@pytest.mark.parametrize("suffix", SUFFIXES)
@seeded
@given(
    frame=arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=9)),
    later=st.sets(st.integers(2, 9), max_size=2),
    nodata=st.none() | st.integers(0, 255),
)
def test_frames_come_back_at_their_steps(suffix, frame, later, nodata):
    steps = [0, 1, *later]
    expected = np.full((max(steps) + 1, *frame.shape), np.nan)
    with tempfile.TemporaryDirectory() as folder:
        for step in steps:
            expected[step] = levels = frame + np.uint8(step)
            write_frame(Path(folder), levels, step, suffix)
        radar = read_radar(folder, **hints_for(suffix), nodata=nodata)
        found = radar.read(range(radar.last + 1))
    assert_array_equal(found, np.where(expected == nodata, np.nan, expected))
    assert [radar.frames[step].time for step in steps] == list(times(10)[steps])


@pytest.mark.parametrize("suffix", SUFFIXES)
@seeded
@given(step=st.integers(0, 2), share=st.floats(0, 0.999))
def test_a_cut_file_is_named_or_has_lost_nothing(suffix, step, share):
    with tempfile.TemporaryDirectory() as folder:
        path = [write_frame(Path(folder), LEVELS[n], n, suffix) for n in range(3)][step]
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
        try:
            found = read_radar(folder, **hints_for(suffix)).context(2)
        except InputError as error:
            assert re.search(f"{path.name} is damaged, is still being written", str(error))
        else:
            assert share > 0.99
            assert_array_equal(found, LEVELS)


@pytest.mark.parametrize("kind", ["CLASSIC", "64BIT_OFFSET", "64BIT_DATA"])
@pytest.mark.parametrize("unlimited", [[], ["time"]])
def test_the_end_of_a_cut_classic_file_is_not_read_as_dry(tmp_path, kind, unlimited):
    options = {"format": f"NETCDF3_{kind}".removesuffix("_OFFSET"), "unlimited_dims": unlimited}
    path = write_series(tmp_path / "a.nc", LEVELS.astype("f4"), engine="netcdf4", **options)
    assert_array_equal(read_radar(path).context(2), LEVELS)
    path.write_bytes(path.read_bytes()[:-4000])
    with pytest.raises(InputError, match=r"a\.nc is damaged"):
        read_radar(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_frame_of_another_size_or_of_the_same_time_is_named(tmp_path, suffix):
    odd, last = (write_frame(tmp_path, LEVELS[n, 1 - n :], n, suffix) for n in range(2))
    with pytest.raises(InputError, match=f"{odd.name} is on another grid than .*{last.name}"):
        read_radar(tmp_path, **hints_for(suffix)).context(1)
    last.with_stem(f"{last.stem} (copy)").write_bytes(last.read_bytes())
    with pytest.raises(InputError, match=r"\(copy\).* are for the same time"):
        read_radar(tmp_path, **hints_for(suffix))


@seeded
@given(chunk=st.integers(1, 7), order=st.permutations(range(7)), axes=st.permutations(range(3)))
def test_netcdf_in_any_chunks_and_any_order(chunk, order, axes):
    rain, dims = np.arange(84.0).reshape(7, 3, 4), [("time", "y", "x")[axis] for axis in axes]
    encoding = {"rr": {"zlib": True, "chunksizes": [(chunk, 2, 2)[axis] for axis in axes]}}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.nc")
        write_series(path, rain, edit=lambda d: d.transpose(*dims), encoding=encoding)
        found = read_radar(path).read(order)
    assert_array_equal(
        found if axes.index(1) < axes.index(2) else found.swapaxes(1, 2), rain[order]
    )


def test_frames_that_were_compressed_together_are_unpacked_once(tmp_path, monkeypatch):
    encoding, unpack, calls = {"rr": {"zlib": True, "chunksizes": (3, 9, 9)}}, netcdf._unpack, []
    monkeypatch.setattr(netcdf, "_unpack", lambda *args: calls.append(args) or unpack(*args))
    radar = read_radar(write_series(tmp_path / "a.nc", LEVELS, encoding=encoding))
    assert_array_equal(radar.context(2), LEVELS)
    assert len(calls) == 1


@pytest.mark.parametrize(("room", "expected"), [(1 << 20, [3, 0, 1, 2]), (0, [3, 0, 1, 2, 3])])
def test_small_frames_are_unpacked_in_blocks_and_kept_within_a_bound(
    tmp_path, monkeypatch, room, expected
):
    rain, unpack, numbers = np.arange(132.0).reshape(11, 3, 4), netcdf._unpack, []
    monkeypatch.setattr(netcdf, "_unpack", lambda *args: numbers.append(args[-1]) or unpack(*args))
    monkeypatch.setattr(netcdf, "_LEAST_BLOCK", 3 * rain[0].size)
    monkeypatch.setattr(blocks, "_MOST_BYTES", room)
    monkeypatch.setattr(blocks, "_kept", {})
    assert_array_equal(read_radar(write_series(tmp_path / "a.nc", rain)).read(range(11)), rain)
    assert numbers == expected
