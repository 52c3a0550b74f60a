"""What a user gets who has no checkout."""

import shlex
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

pytestmark = pytest.mark.wheel

ROOT = Path(__file__).parents[2]
PICTURES = ["futures.png", "rain.gif", "rain.png", "tracks.png"]
PACKAGES = {
    "scores": {"trackeval"},
    "video": {"av"},
    "timm": {"timm", "av"},
    "radar": {"xarray", "netCDF4", "cftime", "h5py", "pyproj"},
    "national-radar": {"pysteps", "xarray", "netCDF4", "cftime", "h5py", "pyproj"},
    "downloads": {"pooch"},
}


def package_files(folder):
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if ".dist-info/" not in name}


@pytest.fixture
def sources(succeed):
    listing = ["ls-files", "--cached", "--others", "--exclude-standard", "graphtraj"]
    return set(succeed("git", "-C", ROOT, *listing).split())


def test_the_wheel_holds_the_package_and_nothing_else(dist, sources):
    assert package_files(dist) == sources
    assert {Path(name).name for name in sources if not name.endswith(".py")} == {
        "py.typed",
        *(f"{name}.safetensors" for name in ("tracker", "mpntrack", "forecaster", "nowcaster")),
    }


def test_the_sdist_adds_only_what_builds_and_describes_it(dist, sources):
    (sdist,) = dist.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = {member.name.partition("/")[2] for member in archive if member.isfile()}
    assert {name for name in names if ".egg-info/" not in name} == sources | {
        *("LICENSE", "README.md", "pyproject.toml", "PKG-INFO", "setup.cfg")
    }


def test_a_git_url_gives_the_committed_package(succeed, tmp_path):
    succeed(
        sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, f"git+{ROOT.as_uri()}"
    )
    committed = succeed("git", "-C", ROOT, "ls-tree", "-r", "--name-only", "HEAD", "graphtraj")
    assert package_files(tmp_path) == set(committed.split())


def assert_demo_ran(done, folder):
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("Found 30 tracks", "constant velocity", "CSI"))
    assert sorted(path.name for path in (folder / "graphtraj-demo").iterdir()) == PICTURES
    for name in PICTURES:
        with Image.open(folder / "graphtraj-demo" / name) as picture:
            assert np.asarray(picture.convert("L")).std() > 10


def test_the_demo_runs_and_compiles_its_kernels_once(installed, seal, tmp_path):
    first = installed("graphtraj", "demo", NUMBA_DEBUG_CACHE="1")
    assert_demo_ran(first, tmp_path)
    assert "No scores: this needs the extra 'scores'" in first.stdout
    assert f"data saved to '{tmp_path / 'home' if seal else ''}" in first.stdout
    second = installed("graphtraj", "demo", NUMBA_DEBUG_CACHE="1")
    assert_demo_ran(second, tmp_path)
    assert "data loaded from" in second.stdout and "data saved to" not in second.stdout


def test_the_demo_runs_with_nowhere_to_keep_a_cache(installed, seal, environment, tmp_path):
    if not seal:
        pytest.skip("needs Linux's user namespaces, for a read-only mount")
    done = installed("graphtraj", "demo", home=environment, NUMBA_DEBUG_CACHE="1")
    assert_demo_ran(done, tmp_path)
    assert "[cache]" not in done.stdout


def test_every_module_imports_without_extras(installed, environment, sources):
    modules = [
        name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        for name in sorted(sources)
        if name.endswith(".py") and "/gpu/" not in name and "__main__" not in name
    ]
    done = installed("python", "-c", f"import {', '.join(modules)}; print(graphtraj.__file__)")
    assert done.returncode == 0, done.stderr
    assert Path(done.stdout.strip()).is_relative_to(environment)


def assert_names(extra, message, environment):
    said, _, command = message.partition("Run: ")
    assert f"this needs the extra '{extra}'" in said
    python, *words = shlex.split(command)
    assert Path(python).parent == environment / "bin" and words[:3] == ["-m", "pip", "install"]
    assert {word.partition(">=")[0] for word in words[3:]} == PACKAGES[extra]


@pytest.mark.parametrize(
    ("extra", "line"),
    [
        ("scores", "evaluate track yard"),
        ("scores", "evaluate track yard --results . --no-baselines"),
        ("timm", "embed yard.txt yard.mp4 -o yard.npy"),
        ("video", "render yard.txt -o out.mp4"),
        ("video", "render yard.txt -o out.gif --video yard.mp4"),
        ("radar", "nowcast rain.npy -o out.nc --unit mm/h --step-minutes 5 --pixel-km 1"),
        ("radar", "nowcast rain.nc -o out/"),
        ("radar", "evaluate nowcast rain.h5"),
        ("radar", "train nowcast rain.nc -o out.safetensors"),
        ("national-radar", "evaluate nowcast rain.pgm"),
        ("national-radar", "evaluate nowcast rain.npy --importer dwd_radolan"),
    ],
)
def test_a_command_names_its_extra_before_it_reads(installed, environment, tmp_path, extra, line):
    """Every input is damaged, so a command that began its work would complain of that."""
    names = "yard/gt/gt.txt yard/det/det.txt yard.txt yard.mp4 rain.npy rain.nc rain.h5 rain.pgm"
    for name in names.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("P5\n# obstime 202405011200\n1,2\n")
    done = installed("graphtraj", *line.split())
    assert done.returncode == 1 and done.stderr.startswith("Error: ")
    assert_names(extra, done.stderr, environment)


def test_a_download_names_its_extra(installed, environment):
    code = "from graphtraj.forecasting.ethucy import download; download('raw', 'file:///none')"
    assert_names("downloads", installed("python", "-c", code).stderr.splitlines()[-1], environment)


def test_the_printed_command_mends_it(installed, environment, succeed, tmp_path):
    (tmp_path / "tracks.txt").write_text("1,1,10,10,40,90\n2,1,12,10,40,90\n")
    line = ["graphtraj", "render", "tracks.txt", "-o", "tracks.mp4"]
    succeed("sh", "-c", installed(*line).stderr.partition("Run: ")[2])
    try:
        done = installed(*line)
    finally:
        succeed(environment / "bin/pip", "uninstall", "--yes", "av")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "tracks.mp4").stat().st_size > 1000


def test_the_demo_refuses_a_folder_that_it_cannot_write(installed, tmp_path):
    (tmp_path / "taken").touch()
    done = installed("graphtraj", "demo", "-o", "taken")
    assert done.returncode == 1 and done.stdout == "" and "not a writable folder" in done.stderr
