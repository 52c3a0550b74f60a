"""MPNTrack as in its paper: one graph of detections for each window of sampled frames."""
