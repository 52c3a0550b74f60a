"""Reads the pictures of a video or of a folder, and writes videos."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from graphtraj.runtime.errors import InputError, import_extra
from graphtraj.runtime.files import atomic_path
from graphtraj.tracking.formats import frame_numbers

_PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
_VIDEOS = (".mp4", ".mkv", ".mov", ".webm", ".avi", ".gif")
_QUICKLY = {"libx264": {"preset": "veryfast"}, "libvpx-vp9": {"cpu-used": "5"}}  # by encoder


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    av = import_extra("av", "video")
    if not path.is_file():
        raise InputError(f"{path}: no such video or folder of pictures")
    try:
        # A playlist could otherwise make FFmpeg fetch from anywhere.
        with av.open(str(path.resolve()), options={"protocol_whitelist": "file"}) as container:
            if not container.streams.video:
                raise InputError(f"{path} has no pictures")
            yield container
    except av.FFmpegError as error:
        raise InputError(f"{path} is damaged, or is not a video ({error.strerror})") from None


def video_fps(path: Path) -> float | None:
    """The frame rate that a video file declares."""
    if path.is_dir():
        return None
    with _opened(path) as container:
        return float(container.streams.video[0].guessed_rate or 0) or None


def _read_picture(file: Path) -> Image.Image:
    try:
        with Image.open(file) as stored:
            picture = ImageOps.exif_transpose(stored)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} is damaged, or is not a picture ({error})") from None
    if picture.mode[0] in "IF":  # more than 8 bits, which `convert` would clip
        values = np.asarray(picture, np.float32)
        picture = Image.fromarray(255 * (values - values.min()) / (np.ptp(values) or 1))
    return picture.convert("RGB")


def read_frames(path: str | Path, first: int = 1) -> Iterator[tuple[int, Image.Image]]:
    """Each frame's number and RGB picture, in order. A video's frames count from `first`, and a
    folder's have the numbers in their names."""
    path = Path(path)
    if not path.is_dir():
        with _opened(path) as container:
            for number, frame in enumerate(container.decode(video=0), first):
                # Phones store a turned picture, and detectors see it upright.
                yield number, frame.to_image().rotate(frame.rotation, expand=True)
        return
    path = path / "img1" if (path / "img1").is_dir() else path
    files = [f for f in path.iterdir() if f.suffix.lower() in _PICTURES and f.name[0] != "."]
    if not files:
        raise InputError(f"{path} has no pictures")
    numbers = frame_numbers([file.stem for file in files], path)
    for number, file in sorted(zip(numbers, files, strict=True)):
        yield number, _read_picture(file)


def first_frame(frame: np.ndarray) -> int:
    """What a video's first picture is called, by boxes with these frame numbers."""
    return 0 if (frame == 0).any() else 1


def write_video(path: str | Path, pictures: Iterable[Image.Image], fps: float) -> None:
    """The file's ending chooses the format. Every picture gets the size of the first."""
    av, path = import_extra("av", "video"), Path(path)
    if path.suffix.lower() not in _VIDEOS:
        raise InputError(f"{path}: a video's name must end in one of {', '.join(_VIDEOS)}")
    with atomic_path(path) as scratch, av.open(str(scratch), "w") as container:
        rate = Fraction(fps).limit_denominator(1001 if fps < 65 else 1)  # as MPEG-4 allows
        stream = container.add_stream(container.default_video_codec, rate)
        codec = stream.codec_context
        codec.options = dict(_QUICKLY.get(codec.name, {}))
        codec.pix_fmt = "rgb8" if path.suffix.lower() == ".gif" else "yuv420p"
        for number, picture in enumerate(pictures):
            if number == 0:  # codecs need even sizes
                codec.width, codec.height = (side + side % 2 for side in picture.size)
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
