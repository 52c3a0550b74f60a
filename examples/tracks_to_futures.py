"""From a detector's boxes to a video with tracks and futures. Needs the `video` extra.

    python examples/tracks_to_futures.py MOT15/PETS09-S2L1 futures.mp4

The sequence has det/det.txt, a video, and labels whose columns 8 and 9 are positions in metres.
Those only calibrate the camera: for your own, give `fit_homography` four points of the ground.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from graphtraj import Forecaster, Tracker
from graphtraj.forecasting import as_trajectories
from graphtraj.tracking import fit_homography, on_ground, read_videos
from graphtraj.tracking.boxes import feet
from graphtraj.tracking.frames import write_video
from graphtraj.tracking.ground import project
from graphtraj.tracking.rendering import colour_of, rendered_frames

FUTURES = 4  # drawn for each person, the likeliest boldest

folder, out = map(Path, sys.argv[1:])
(video,) = read_videos(folder)
assert video.detections is not None
tracks = Tracker.load().track_detections(video.detections, video.fps)

labels = np.loadtxt(folder / "gt" / "gt.txt", delimiter=",")
to_metres = fit_homography(feet(labels[:, 2:6]), labels[:, 7:9])
walks = as_trajectories(*on_ground(tracks, to_metres), fps=video.fps)
forecaster, frames_with_tracks = Forecaster.load(), set(walks.frame)


def with_futures() -> Iterator[Image.Image]:
    for frame, picture in rendered_frames(tracks, video.fps, next(folder.glob("*.avi"))):
        if frame in frames_with_tracks:
            now, forecast = forecaster.predict_table(walks, at=frame)
            pen = ImageDraw.Draw(picture, "RGBA")
            for identity, start, paths in zip(now.id, now.position, forecast.paths, strict=True):
                for rank, path in enumerate(paths[:FUTURES]):
                    line = project(np.linalg.inv(to_metres), np.vstack([start, path]))
                    colour = (*colour_of(identity), 130 if rank else 255)
                    for x, y in line[1:]:
                        pen.circle((x, y), 1.5 if rank else 2.5, colour)
        yield picture


write_video(out, with_futures(), video.fps)
print(f"Drew {tracks.id.max()} tracks and their futures in {out}")
