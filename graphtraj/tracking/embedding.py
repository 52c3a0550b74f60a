"""Computes the appearance of detections with an image network from `timm`."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from graphtraj.runtime.devices import Device, as_device
from graphtraj.runtime.errors import InputError, import_extra
from graphtraj.runtime.progress import with_progress
from graphtraj.tracking.boxes import as_corners, frame_slices, in_pixels
from graphtraj.tracking.frames import first_frame, read_frames
from graphtraj.tracking.records import Detections

DEFAULT_MODEL = "resnet18.a1_in1k"
_CROP = (64, 128)  # width and height
_STRIPES = 4  # from head to foot
_CROPS_AT_ONCE = 64


class TimmEncoder(torch.nn.Module):
    """From RGB crops between 0 and 1, [N, 3, H, W], to embeddings, [N, D].

    A classifier's last layers say "a person" of everyone. Its early ones still see colour and
    cloth, so this stops at the stride of 8, and keeps horizontal stripes apart.
    """

    def __init__(self, name: str = DEFAULT_MODEL) -> None:
        super().__init__()
        timm = import_extra("timm", "timm")
        try:
            self.network = timm.create_model(name, True, features_only=True, out_indices=[-3])
            with torch.no_grad():  # a transformer may refuse the size of our crops
                self.network.eval()(torch.zeros(1, 3, *_CROP[::-1]))
        except (RuntimeError, OSError, ValueError, AssertionError) as error:
            raise InputError(f"timm cannot use {name!r}: {error}") from None
        self.mean, self.std = (
            torch.tensor(self.network.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std")
        )

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        (features,) = self.network((crops - self.mean.to(crops)) / self.std.to(crops))
        return torch.nn.functional.adaptive_avg_pool2d(features, (_STRIPES, 1)).flatten(1)


def _crops(picture: Image.Image, boxes: np.ndarray) -> torch.Tensor:
    """The part of each box that is in the picture, and at least a pixel."""
    corners, size = as_corners(boxes), np.array(picture.size)
    near = corners[:, :2].clip(0, size - 1)
    corners = np.hstack([near, corners[:, 2:].clip(near + 1, size)])
    crops = [picture.resize(_CROP, Image.Resampling.BILINEAR, tuple(box)) for box in corners]
    return torch.from_numpy(np.array(crops)).permute(0, 3, 1, 2) / 255


@torch.inference_mode()
def embed_detections(
    detections: Detections,
    video: str | Path,
    model: Any = DEFAULT_MODEL,
    progress: str | None = None,
    first: int | None = None,
    device: Device = "cpu",
) -> np.ndarray:
    """An embedding for each detection, in their order, [N, D].

    Args:
        detections: In pixels, or in shares of the picture.
        video: A video file or a folder of pictures.
        model: The name of a convolutional network in `timm`, whose weights are downloaded once; or
            any module from RGB crops between 0 and 1, [N, 3, 128, 64], to [N, D].
        progress: The label of a progress bar, to show one.
        first: The number of a video file's first frame. By default 1, or 0 if a box has that.
        device: Where the network runs.
    """
    device = as_device(device)
    encoder = (TimmEncoder(model) if isinstance(model, str) else model).eval().to(device)
    order = np.argsort(detections.frame, kind="stable")
    pictures = read_frames(video, first_frame(detections.frame) if first is None else first)
    found, boxes = np.empty((len(order), 0), np.float32), None
    for part in with_progress(list(frame_slices(detections.frame[order])), progress):
        frame = detections.frame[order[part.start]]
        number, picture = next((pair for pair in pictures if pair[0] >= frame), (None, None))
        if picture is None or number != frame:
            raise InputError(f"{video} has no frame {frame}, but there are detections in it")
        boxes = in_pixels(detections.boxes, picture.size) if boxes is None else boxes
        for rows in np.array_split(order[part], len(order[part]) // _CROPS_AT_ONCE + 1):
            vectors = encoder(_crops(picture, boxes[rows]).to(device)).cpu().numpy()
            if found.shape[1] == 0:
                found = np.empty((len(order), vectors.shape[1]), np.float32)
            found[rows] = vectors
    return found
