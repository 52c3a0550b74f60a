"""Small generated files, under the names that the manual gives to a reader's own."""

import shutil

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import nn

from graphtraj.forecasting import ethucy, simulate_walkers
from graphtraj.nowcasting import simulate_rain
from graphtraj.tracking import simulate_crowd
from graphtraj.tracking.boxes import as_corners
from graphtraj.tracking.frames import write_video
from tests.forecasting.test_forecaster import original_checkpoint
from tests.helpers import with_embeddings, write_sequence
from tests.nowcasting.files import times, write_series


def _tracking(folder):
    video = simulate_crowd(6, 60, fps=25)
    found = with_embeddings(video, 8).detections
    table = pd.DataFrame(as_corners(found.boxes), columns=["x1", "y1", "x2", "y2"])
    table.insert(0, "frame", found.frame)
    table.assign(score=found.score).to_csv(folder / "boxes.csv", index=False)
    np.save(folder / "looks.npy", found.embedding)
    write_video(folder / "video.mp4", [Image.new("RGB", (320, 180))] * video.last, video.fps)
    yard = write_sequence(folder / "my-sequences" / "yard", video)
    shutil.copy(yard / "det" / "det.txt", folder)
    for name in ("MOT17-FRCNN", "MOT17-SDP", "MOT17-YOLOX", "DanceTrack-train"):
        shutil.copytree(yard, folder / name / f"{name}-01")


def _walks(seed, first_frame=0):
    walkers = simulate_walkers(12, 130, seed=seed)
    x, y = walkers.position.T
    frame = first_frame + 10 * walkers.frame.astype(int)
    return pd.DataFrame({"frame": frame, "id": walkers.id, "x": x, "y": y})


def _forecasting(folder):
    (folder / "walks").mkdir()
    for seed, name in enumerate(["walks.csv", "monday.csv", "tuesday.csv", "walks/monday.csv"]):
        _walks(seed).to_csv(folder / name, index=False)
    (folder / "ethucy").mkdir()
    for seed, (name, file) in enumerate(ethucy.FILES.items()):
        table = _walks(seed, file.validation_from - 700)
        table.to_csv(folder / "ethucy" / name, sep="\t", header=False, index=False)
    shutil.copytree(folder / "ethucy", folder / "data" / "ethucy" / "raw")


def _nowcasting(folder):
    rain = simulate_rain(24, 64).read(range(24))
    np.save(folder / "rain.npy", rain[:6])
    (folder / "radar").mkdir()
    for name in ("radar/train", "archive", "event"):
        write_series(folder / name / "rain.nc", rain)
    (folder / "pictures").mkdir()
    dbz = 10 * np.log10(200 * rain.clip(min=1e-3) ** 1.6)
    stored = np.nan_to_num(2 * (dbz + 32), nan=255).astype(np.uint8)
    for time, frame in zip(times(6).tolist(), stored, strict=False):
        Image.fromarray(frame).save(folder / "pictures" / f"{time:%Y%m%d%H%M}.png")


def _original_weights(folder):
    """Random weights under the authors' key names."""
    torch.save(original_checkpoint(), folder / "social-gan.pt")

    mlps = {
        "encoder.node_mlp.fc_layers": (8, 6, 4),
        "encoder.edge_mlp.fc_layers": (6, 5, 3),
        "MPNet.edge_model.edge_mlp.fc_layers": (14, 7, 3),
        "MPNet.node_model.flow_in_mlp.fc_layers": (7, 5, 4),
        "MPNet.node_model.flow_out_mlp.fc_layers": (7, 5, 4),
        "MPNet.node_model.node_mlp": (8, 4),
        "classifier.edge_mlp.fc_layers": (3, 2, 1),
    }
    state = {}
    for name, sizes in mlps.items():
        for number, layer in enumerate(map(nn.Linear, sizes, sizes[1:], strict=False)):
            state |= layer.state_dict(prefix=f"model.{name}.{2 * number}.")
    torch.save({"state_dict": state}, folder / "mpntrack.ckpt")

    shapes = {"x.0": (28, 16, 3, 3), "h.0": (16, 4, 3, 3), "m.0": (12, 4, 3, 3)}
    shapes |= {"o.0": (4, 8, 3, 3), "last": (4, 8, 1, 1)}
    state = {f"cell_list.0.conv_{name}.weight": torch.randn(s) for name, s in shapes.items()}
    state["conv_last.weight"] = torch.randn(16, 4, 1, 1)
    torch.save({"net_param": state}, folder / "predrnn.ckpt")


def write_samples(folder):
    for write in (_tracking, _forecasting, _nowcasting, _original_weights):
        write(folder)
