import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import torch
from safetensors import safe_open

from graphtraj.tracking.metrics import measure_trackers, pool_trackers


def with_gradients(function, *inputs):
    """The result, and its gradients for a fixed cotangent with no zeros and no two values alike."""
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    out = function(*inputs)
    cotangent = (torch.arange(out.numel()).double().sin() + 1.5).to(out.dtype).view(out.shape)
    gradients = torch.autograd.grad(out, inputs, cotangent, materialize_grads=True)
    return out.detach(), *gradients


def read_parity(real_data, name):
    """A function from a prefix to the tensors that have it, and the file's settings."""
    with safe_open(real_data / "parity" / f"{name}.safetensors", "pt") as file:
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        settings = json.loads(file.metadata()["settings"])

    def part(prefix):
        return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

    return part, settings


def is_close(found, expected):
    return (found - expected).norm() <= 1e-4 * expected.norm()


def run_python(code, **options):
    """What a fresh interpreter prints."""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=240, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def walkers(frames, people=3, speed=3.0):
    """Exact boxes of people on separate lanes: boxes [N, 4], frame [N] and person [N]."""
    frame, person = (grid.ravel() for grid in np.meshgrid(frames, np.arange(people), indexing="ij"))
    left = 300 + speed * (frame - np.min(frames)) * (1 - 2 * (person % 2))
    boxes = np.column_stack([left, 200.0 + 150 * person, np.tile([40.0, 100.0], (len(frame), 1))])
    return boxes, frame, person


def with_embeddings(video, width, noise=0.3):
    """Each person has a look of their own, and every box shows it with noise."""
    from graphtraj.tracking.truth import label_detections

    detections, labels = label_detections(video)
    rng = np.random.default_rng(width)
    looks = rng.normal(size=(1000, width))[labels.id] * (labels.id >= 0)[:, None]
    embedding = (looks + noise * rng.normal(size=looks.shape)).astype(np.float32)
    return replace(video, detections=replace(detections, embedding=embedding))


def assert_tracks_are_the_people(tracks, person):
    given = tracks[tracks.row >= 0]
    assert sorted(given.row) == list(range(len(person)))
    assert (
        len(set(zip(given.id, person[given.row], strict=True)))
        == len(set(person))
        == tracks.id.max()
    )


def assert_no_identity_twice_in_a_frame(tracks):
    assert len(set(zip(tracks.frame, tracks.id, strict=True))) == len(tracks)


def write_sequence(folder, video, detections=True, labels=True):
    """Lay `video` out as MOTChallenge does."""
    folder.mkdir(parents=True)
    (folder / "seqinfo.ini").write_text(
        f"[Sequence]\nframeRate={video.fps}\nseqLength={video.last}\n"
    )
    if detections:
        rows = video.detections
        (folder / "det").mkdir()
        table = np.column_stack([rows.frame, -np.ones(len(rows)), rows.boxes, rows.score])
        np.savetxt(folder / "det" / "det.txt", table, fmt="%.6g", delimiter=",")
    if labels:
        rows = video.labels
        (folder / "gt").mkdir()
        columns = [rows.frame, rows.id, rows.boxes, rows.scored, rows.category, rows.visibility]
        np.savetxt(folder / "gt" / "gt.txt", np.column_stack(columns), fmt="%.6g", delimiter=",")
    return folder


def evaluate_trackers(trackers, videos):
    """`score_tracks` for each of the `trackers`."""
    found = [measure_trackers(trackers, video) for video in videos]
    return pool_trackers(trackers, [video.name for video in videos], found)
