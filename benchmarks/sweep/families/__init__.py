"""The rows of the sweep. Each file lists those of one family as `ROWS`."""
