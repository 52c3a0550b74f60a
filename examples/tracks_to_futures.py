"""From a detector's boxes to a video with tracks and futures. Needs the `video` extra.

    python examples/tracks_to_futures.py                                 # a simulated crowd
    python examples/tracks_to_futures.py MOT15/PETS09-S2L1 futures.mp4

The sequence has det/det.txt, a video, and labels whose columns 8 and 9 are positions in metres.
Those only calibrate the camera: for your own, give `fit_homography` four points of the ground.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw

from graphtraj import Forecaster, Tracker
from graphtraj.tracking import fit_homography, on_ground, read_videos, simulate_crowd
from graphtraj.tracking.boxes import feet
from graphtraj.tracking.frames import write_video
from graphtraj.tracking.ground import project
from graphtraj.tracking.rendering import colour_of, rendered_frames

FUTURES = 4  # drawn for each person, the likeliest boldest
HISTORY = 2.8  # seconds, as much as the forecaster reads

if len(sys.argv) > 1:
    folder, out = map(Path, sys.argv[1:])
    (video,), footage = read_videos(folder), next(folder.glob("*.avi"))
    labels = np.loadtxt(folder / "gt" / "gt.txt", delimiter=",")
    to_metres = fit_homography(feet(labels[:, 2:6]), labels[:, 7:9])
else:
    video, footage, out = simulate_crowd(8, 30, fps=10), Path("ground.mp4"), Path("futures.mp4")
    write_video(footage, [Image.new("RGB", (1920, 1200))] * video.last, video.fps)
    to_metres = np.diag([0.01, 0.02, 1])

assert video.detections is not None
tracks = Tracker.load().track_detections(video.detections, video.fps)
frame, identity, position = on_ground(tracks, to_metres)

# One call forecasts the whole video: each frame is a scene, and each box has its track's past.
steps, row = int(np.ceil(HISTORY * video.fps)) + 1, frame - frame.min()
places = np.full((steps + row.max(), identity.max() + 1, 2), np.nan)
places[row + steps - 1, identity] = position
history = sliding_window_view(places, steps, axis=0)[row, identity].swapaxes(1, 2)
paths = Forecaster.load().predict(history, 1 / video.fps, batch=frame).paths[:, :FUTURES]
dots = project(np.linalg.inv(to_metres), paths.reshape(-1, 2)).reshape(paths.shape)


def with_futures() -> Iterator[Image.Image]:
    for number, picture in rendered_frames(tracks, video.fps, footage):
        pen, now = ImageDraw.Draw(picture, "RGBA"), frame == number
        for person, futures in zip(identity[now], dots[now].tolist(), strict=True):
            for rank, future in enumerate(futures):
                colour = (*colour_of(person), 130 if rank else 255)
                for dot in future:
                    pen.circle(dot, 1.5 if rank else 2.5, colour)
        yield picture


write_video(out, with_futures(), video.fps)
print(f"Drew {tracks.id.max()} tracks and their futures in {out}")
