"""The hierarchical tracker: boxes become tracklets, and tracklets join across ever longer gaps."""
