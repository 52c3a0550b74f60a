import numpy as np
import pytest
import torch

from graphtraj.runtime.errors import InputError
from graphtraj.tracking import Tracker
from graphtraj.tracking.flat.network import LinkNetwork
from graphtraj.tracking.flat.settings import Settings
from tests.helpers import assert_tracks_are_the_people, walkers


@pytest.fixture(scope="module")
def tracker():
    return Tracker.load("mpntrack")


def test_it_does_not_stream(tracker):
    with pytest.raises(InputError, match="cannot stream"):
        tracker.update(np.ones((1, 4)))


def test_shipped_weights_say_that_they_ignore_embeddings(tracker):
    boxes, frame, person = walkers(range(9))
    with pytest.warns(UserWarning, match="trained without embeddings"):
        tracks = tracker.track(boxes, frame, embedding=np.ones((27, 512)))
    assert_tracks_are_the_people(tracks, person)


def test_graphs_do_not_grow_with_the_video(tracker):
    def graph_sizes(frames):
        sizes, (boxes, frame, _) = [], walkers(range(frames), people=4)
        with tracker.network.register_forward_pre_hook(
            lambda _, given: sizes.append(given[0].num_edges)
        ):
            tracker.track(boxes, frame)
        return sizes

    short, long = graph_sizes(300), graph_sizes(3000)
    assert max(long) == max(short)
    assert 9 < sum(long) / sum(short) < 12


def test_saving_and_loading(tmp_path):
    settings = Settings(k=9, network={"num_steps": 2, "edge_hidden": [7, 7], "batch_norm": True})
    saved = Tracker(LinkNetwork(settings))
    saved.save(tmp_path / "model")
    loaded = Tracker.load(tmp_path / "model")
    assert loaded.network.settings == settings
    torch.testing.assert_close(loaded.network.state_dict(), saved.network.state_dict())
    saved.network.settings = Settings()
    saved.save(tmp_path / "model")
    with pytest.raises(InputError, match="settings and weights disagree"):
        Tracker.load(tmp_path / "model")
