"""`graphtraj embed`, `graphtraj render` and `graphtraj locate`: before and after tracking."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphtraj.cli.options import Columns, Decimal, Device
from graphtraj.cli.tracking import BoxFormat
from graphtraj.runtime.errors import InputError, import_extra
from graphtraj.runtime.files import atomic_path, check_output

TrackFile = Annotated[Path, Argument(metavar="TRACKS", help="A tracker's result.")]
FirstFrame = Annotated[
    int | None,
    Option(help="The number of a video file's first frame. By default 1, or 0 if a box has that."),
]
_VIDEO = "A video file, or a folder of numbered pictures."


def _files_of(path: Path) -> list[Path]:
    """What must not be overwritten of an input that may be a folder of labels or pictures."""
    folders = [folder for folder in (path, path / "labels", path / "img1") if folder.is_dir()]
    return [path, *(file for folder in folders for file in folder.iterdir())]


def embed(
    source: Annotated[Path, Argument(metavar="DETECTIONS", help="As for `graphtraj track`.")],
    video: Annotated[Path, Argument(help=_VIDEO)],
    out: Annotated[Path, Option("--out", "-o", help="The .npy file for `track --embeddings`.")],
    model: Annotated[
        str | None, Option(help="A convolutional network in timm. By default a ResNet-18.")
    ] = None,
    box_format: BoxFormat = None,
    columns: Columns = None,
    decimal: Decimal = None,
    first_frame: FirstFrame = None,
    device: Device = "cpu",
) -> None:
    """Compute the appearance of each detection from the video."""
    import numpy as np

    from graphtraj.tracking import read_detections
    from graphtraj.tracking.embedding import DEFAULT_MODEL, embed_detections

    check_output(out, [*_files_of(source), *_files_of(video)])
    import_extra("timm", "timm")
    detections = read_detections(source, box_format, columns=columns, decimal=decimal)
    embedding = embed_detections(
        detections, video, model or DEFAULT_MODEL, "Embedding", first_frame, device
    )
    with atomic_path(out) as scratch, scratch.open("wb") as file:
        np.save(file, embedding)
    print("{:,} embeddings of {} values, in {}".format(*embedding.shape, out), file=sys.stderr)


def render(
    source: TrackFile,
    out: Annotated[Path, Option("--out", "-o", help="The video to write, such as tracks.mp4.")],
    video: Annotated[Path | None, Option(help=f"{_VIDEO} By default a blank picture.")] = None,
    fps: Annotated[float | None, Option(help="By default the video's, or else 30.")] = None,
    first_frame: FirstFrame = None,
    columns: Columns = None,
    decimal: Decimal = None,
) -> None:
    """Draw tracks over a video, or without one."""
    from graphtraj.tracking import read_tracks, render_tracks

    check_output(out, [source, *([] if video is None else _files_of(video))])
    import_extra("av", "video")
    render_tracks(
        out, read_tracks(source, columns=columns, decimal=decimal), video, fps, first_frame
    )
    print(f"Wrote {out}", file=sys.stderr)


def locate(
    source: TrackFile,
    out: Annotated[Path, Option("--out", "-o", help="The CSV file for `graphtraj forecast`.")],
    homography: Annotated[
        Path | None,
        Option(
            help="A 3 x 3 matrix from pixels to metres, or rows of x, y in pixels and in metres."
        ),
    ] = None,
    scale: Annotated[float | None, Option(help="Or metres a pixel, for a view from above.")] = None,
    columns: Columns = None,
    decimal: Decimal = None,
) -> None:
    """Turn tracks into positions on the ground, in metres."""
    from graphtraj.tracking import on_ground, read_tracks
    from graphtraj.tracking.ground import read_homography, write_positions

    if (homography is None) == (scale is None):
        raise InputError("give either --homography or --scale")
    check_output(out, [source, homography])
    matrix = None if homography is None else read_homography(homography)
    write_positions(
        out, on_ground(read_tracks(source, columns=columns, decimal=decimal), matrix, scale)
    )
    print(f"Wrote {out}", file=sys.stderr)
