"""Times everything that users call, beside its peers, and lists the worst gaps."""
