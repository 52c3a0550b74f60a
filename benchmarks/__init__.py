"""Side-by-side timings of graphtraj and its peers. Run a module with `python -m`."""
