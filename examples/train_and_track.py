"""Train a tracker, save it, and track another video with it.

For your own data, replace the simulated videos with `read_videos("path/to/sequences")`.
"""

from graphtraj import Tracker
from graphtraj.tracking import simulate_crowd, write_tracks
from graphtraj.tracking.hierarchy.training import Recipe, train_tracker

videos = [simulate_crowd(people=10, seed=seed) for seed in range(3)]
recipe = Recipe(epochs=2, steps_per_epoch=80, batch_size=1, most_boxes=500, simulated=0)
train_tracker(videos, recipe, progress=True).save("my-tracker.safetensors")

video = simulate_crowd(people=10, seed=99)
assert video.detections is not None
boxes, frame, score = video.detections.boxes, video.detections.frame, video.detections.score
tracks = Tracker.load("my-tracker.safetensors").track(boxes, frame, score, fps=video.fps)
write_tracks("my-tracks.txt", tracks)
print(f"{len(boxes)} boxes of 10 people became {tracks.id.max()} tracks, in my-tracks.txt")
