import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from torch.testing import assert_close
from torch_geometric.loader import DataLoader

from graphtraj.forecasting import (
    ETHUCY,
    TrajectoryWindows,
    as_trajectories,
    ethucy,
    simulate_walkers,
)
from graphtraj.forecasting.baselines import constant_velocity
from graphtraj.forecasting.metrics import score_paths
from graphtraj.forecasting.windows import Windows
from graphtraj.graphs import SceneGraph
from graphtraj.runtime.errors import InputError


@pytest.mark.parametrize(
    ("scene", "agents", "in_pairs", "ade", "fde"),
    [
        ("eth", 364, 181, 1.0755, 2.2819),
        ("hotel", 1197, 1053, 0.3194, 0.6142),
        ("univ", 24334, 24334, 0.5242, 1.1651),
        ("zara1", 2356, 2253, 0.4272, 0.9524),
        ("zara2", 5910, 5833, 0.3239, 0.7244),
    ],
)
def test_the_benchmarks_counts_and_constant_velocity(
    benchmark_files, scene, agents, in_pairs, ade, fde
):
    _, test = ethucy.leave_out(benchmark_files, scene)
    history, batch, targets, future = Windows(test)[:]
    scores = score_paths(constant_velocity(history[targets]), future, batch[targets])
    assert (len(targets), len(Windows(test, "social-gan")[:].history)) == (agents, in_pairs)
    assert (round(scores["ade_likeliest"], 4), round(scores["fde_likeliest"], 4)) == (ade, fde)


def test_the_checksums_are_the_files(real_data):
    for name, file in ethucy.FILES.items():
        assert hashlib.sha256((real_data / "ethucy" / name).read_bytes()).hexdigest() == file.sha256


def test_windows_against_a_lookup_of_every_row():
    walkers = simulate_walkers()
    walkers = walkers[np.random.default_rng(0).random(len(walkers)) > 0.02]
    at = dict(zip(zip(walkers.frame, walkers.id, strict=True), walkers.position, strict=True))
    expected = [
        [at[frame + step, agent] for step in range(-7, 13)]
        for frame, agent in sorted(at)
        if all((frame + step, agent) in at for step in range(-7, 13))
    ]
    data = next(iter(DataLoader(TrajectoryWindows(walkers, transform=SceneGraph()), 1000)))
    found = np.concatenate([data.history[data.scored], data.future[data.scored]], axis=1)
    assert np.allclose(found, expected, atol=1e-5)
    assert data.future[~data.scored].isnan().all() and not data.pos.isnan().any()
    assert data.num_edges == data.ptr.diff().square().sum()


def test_a_recording_at_25_hz_has_a_window_for_each_step():
    frame = np.arange(221)
    fine = TrajectoryWindows(
        as_trajectories(frame, frame * 0, frame[:, None] * [0.05, 0] + 5e6, 25)
    )
    assert len(fine) == 4
    assert_close(
        fine[1].future[0, -1] + fine[1].origin[0] - 5e6, fine[1].origin.new_tensor([10, 0])
    )


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves small stand-ins for the benchmark's files, on this machine."""
    (folder := tmp_path / "served").mkdir()
    text = "".join(f"{10 * t}\t{a}\t{0.5 * t}\t{a}\n" for t in range(45) for a in (1, 2)).encode()
    for name in ethucy.FILES:
        (folder / name).write_bytes(text)
        monkeypatch.setitem(ethucy.FILES, name, ethucy.File(240, hashlib.sha256(text).hexdigest()))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield folder, f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_ethucy_downloads_once_and_splits(tmp_path, server):
    folder, url = server
    make = partial(ETHUCY, tmp_path / "data", "univ", url=url)
    assert len(make("test", pre_transform=SceneGraph())) == 2 * 26
    (folder / "biwi_eth.txt").unlink()
    assert (len(make("train")), len(make("val"))) == (6 * 5, 6 * 2)
    assert make("test", pre_transform=SceneGraph())[0].num_edges == 4


def test_a_download_with_another_checksum_is_not_kept(tmp_path, server):
    folder, url = server
    (folder / "biwi_hotel.txt").write_text("0 1 2 3")
    with pytest.raises(InputError, match=r"biwi_hotel\.txt.*SHA256"):
        ETHUCY(tmp_path / "data", "eth", url=url)
    assert [file.name for file in (tmp_path / "data" / "raw").iterdir()] == ["biwi_eth.txt"]
    (tmp_path / "data" / "raw" / "biwi_eth.txt").write_text("0 1 2 3")
    with pytest.raises(InputError, match="is not the benchmark's file"):
        ETHUCY(tmp_path / "data", "eth", url=url)
