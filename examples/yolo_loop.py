"""Track frame by frame, in the loop of a detector such as YOLO. Needs the `supervision` package.

python examples/yolo_loop.py yolo11n.pt street.mp4   # also needs `ultralytics`
python examples/yolo_loop.py                         # a simulated detector
"""

import sys
from collections.abc import Iterator

import supervision as sv

from graphtraj import Tracker
from graphtraj.tracking import simulate_crowd
from graphtraj.tracking.boxes import as_corners


def yolo(weights: str, video: str) -> Iterator[sv.Detections]:
    from ultralytics import YOLO

    # A low threshold: the tracker finds the false boxes itself, and has a use for weak ones.
    return map(sv.Detections.from_ultralytics, YOLO(weights)(video, stream=True, conf=0.05))


def simulated() -> Iterator[sv.Detections]:
    video = simulate_crowd(people=8, frames=150)
    assert video.detections is not None
    for frame in range(video.first, video.last + 1):
        found = video.detections.between(frame, frame)
        yield sv.Detections(as_corners(found.boxes), confidence=found.score)


is_real = len(sys.argv) == 3
tracker = Tracker.load().start(fps=sv.VideoInfo.from_video_path(sys.argv[2]).fps if is_real else 30)
identities = set()
for detections in yolo(*sys.argv[1:]) if is_real else simulated():
    tracked = tracker.update(detections)  # `sv.Detections` with `tracker_id`, for any annotator
    identities |= set(tracked.tracker_id)
tracker.flush()  # with a delay, this gives the last frames
print(f"Followed {len(identities)} objects")
