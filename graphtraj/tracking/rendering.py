"""Draws tracks over a video's pictures, or over a blank one."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from graphtraj.runtime.arrays import check_kind
from graphtraj.runtime.errors import InputError
from graphtraj.tracking.boxes import as_corners, feet, in_pixels
from graphtraj.tracking.frames import first_frame, read_frames, video_fps, write_video
from graphtraj.tracking.records import Tracks
from graphtraj.tracking.validation import DEFAULT_FPS, check_fps

_TRAIL = 1.5  # seconds
_BLANK_SIZE, _BLANK_COLOUR = (1280, 720), (24, 24, 28)
_LONGEST_PAUSE = 2.0  # seconds of a blank picture without boxes
_GOLDEN_ANGLE = 137.508  # degrees of hue: ids that are near each other look far apart


def colour_of(identity: int | str) -> tuple[int, ...]:
    number = zlib.crc32(identity.encode()) if isinstance(identity, str) else identity
    return ImageColor.getrgb(f"hsv({number * _GOLDEN_ANGLE % 360:.0f}, 75%, 100%)")


def _draw(picture: Image.Image, recent: Tracks, frame: int, font: ImageFont.FreeTypeFont) -> None:
    pen, width = ImageDraw.Draw(picture), max(round(picture.height / 360), 1)
    now, trails = recent[recent.frame == frame], feet(recent.boxes)
    corners = as_corners(now.boxes).clip(-1e4, 1e5).tolist()
    for identity, box, is_filled in zip(now.id.tolist(), corners, now.filled, strict=True):
        colour = colour_of(identity)
        pen.line(trails[recent.id == identity].clip(-1e4, 1e5).ravel().tolist(), colour, width)
        pen.rectangle(box, outline=colour, width=1 if is_filled else width + 1)
        pen.text(box[:2], str(identity), colour, font, "ld", stroke_width=1, stroke_fill="black")


def _on_blank(tracks: Tracks, fps: float) -> tuple[Tracks, Iterator[tuple[int, Image.Image]]]:
    """The tracks, scaled to fill a blank picture, and one such picture for each frame."""
    if len(tracks) == 0:
        raise InputError("there is no track to draw, and no video")
    corners = as_corners(tracks.boxes)
    low, high = corners[:, :2].min(0), corners[:, 2:].max(0)
    scale = 0.92 * (np.array(_BLANK_SIZE) / np.maximum(high - low, 1e-9)).min()
    shift = np.array(_BLANK_SIZE) / 2 - scale * (low + high) / 2
    frames = np.unique(tracks.frame)
    stops = np.minimum(
        np.append(frames[1:], frames[-1] + 1), frames + 1 + int(_LONGEST_PAUSE * fps)
    )
    numbers = chain.from_iterable(map(range, frames, stops, strict=True))
    pictures = ((number, Image.new("RGB", _BLANK_SIZE, _BLANK_COLOUR)) for number in numbers)
    return replace(tracks, boxes=tracks.boxes * scale + [*shift, 0, 0]), pictures


def rendered_frames(
    tracks: Tracks, fps: float, video: str | Path | None = None, first: int | None = None
) -> Iterator[tuple[int, Image.Image]]:
    """Each frame's number and picture, with boxes, ids and trails. A filled box has a thin line.

    Args:
        tracks: Sorted by frame.
        fps: Frames a second.
        video: A video file or a folder of pictures. Without one, the background is blank.
        first: The number of a video file's first frame. By default 1, or 0 if a box has that.
    """
    if video is None:
        tracks, pictures = _on_blank(tracks, fps)
    else:
        pictures = read_frames(video, first_frame(tracks.frame) if first is None else first)
    font, frame = None, -np.inf
    for frame, picture in pictures:
        if font is None:
            if len(tracks) and tracks.frame[0] < frame:
                raise InputError(
                    f"{video} begins at frame {frame}, but the tracks at {tracks.frame[0]}"
                )
            font = ImageFont.load_default(max(picture.height // 40, 10))
            tracks = replace(tracks, boxes=in_pixels(tracks.boxes, picture.size))
        assert isinstance(font, ImageFont.FreeTypeFont)
        rows = np.searchsorted(tracks.frame, [frame - int(_TRAIL * fps), frame + 1])
        _draw(picture, tracks[slice(*rows)], frame, font)
        yield frame, picture
    if len(tracks) and tracks.frame[-1] > frame:
        raise InputError(
            f"{video} ends at frame {frame}, but the tracks go on to {tracks.frame[-1]}"
        )


def render_tracks(
    path: str | Path,
    tracks: Tracks,
    video: str | Path | None = None,
    fps: float | None = None,
    first: int | None = None,
) -> None:
    """Write a video of `rendered_frames`. `fps` is by default that of `video`, or else 30."""
    if fps is None:
        fps = (video is not None and video_fps(Path(video))) or DEFAULT_FPS
    check_kind(tracks, Tracks, "read_tracks or Tracker.track")
    fps = check_fps(fps)
    write_video(path, (picture for _, picture in rendered_frames(tracks, fps, video, first)), fps)
