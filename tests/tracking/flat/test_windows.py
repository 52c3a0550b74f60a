import numpy as np
import pytest
import torch

from graphtraj.tracking import simulate_crowd
from graphtraj.tracking.flat.nodes import as_nodes
from graphtraj.tracking.flat.sampling import in_sampled_frames
from graphtraj.tracking.flat.settings import Settings
from graphtraj.tracking.flat.windows import likely_links, window_rows


def test_windows_skip_empty_stretches():
    frame = np.array([1, 1, 2, 3, 4, 10**12, 10**12 + 1])
    assert [(rows.start, rows.stop) for rows in window_rows(frame, 3, 2)] == [
        (0, 4),
        (3, 5),
        (5, 7),
    ]


def test_sampling_takes_the_first_frame_that_has_boxes():
    frame = np.array([1, 1, 2, 3, 5, 6, 7])
    assert frame[in_sampled_frames(frame, 3, 1)].tolist() == [1, 1, 5, 7]


@pytest.mark.parametrize("stride", [1, 3])
def test_probabilities_average_over_windows_and_directions(stride):
    detections, settings = simulate_crowd(5, 20).detections, Settings(window=6, k=4)

    def network(graph):
        source, target = graph.frame[graph.edge_index]
        return (source + 2 * target + 5 * graph.frame.min()).sin() * 3

    seen = {}
    for start in range(1, 21, stride):
        rows = np.flatnonzero((detections.frame >= start) & (detections.frame < start + 6))
        graph = settings.graph(1)(as_nodes(detections[rows], np.zeros((len(rows), 1)), 30))
        for edge, chance in zip(
            graph.edge_index.T.numpy(), torch.sigmoid(network(graph)), strict=True
        ):
            seen.setdefault(tuple(sorted(rows[edge])), []).append(float(chance))
        if start + 6 > 20:
            break
    expected = {link: np.mean(chances) for link, chances in seen.items() if np.mean(chances) >= 0.5}
    earlier, later, probability = likely_links(detections, 30, 1, stride, settings, network)
    assert dict(zip(zip(earlier, later, strict=True), probability, strict=True)) == pytest.approx(
        expected
    )
    assert len(expected) > 20
