"""All rows by family, and the public names that have none."""

from importlib import import_module

from benchmarks.sweep.rows import Row

_NAMES = (
    "scatter kernels layers models graphs datasets readers metrics pipelines commands epochs starts"
)

FAMILIES: dict[str, list[Row]] = {
    name: import_module(f"benchmarks.sweep.families.{name}").ROWS for name in _NAMES.split()
}

_RECORDS = "Detections Forecast Labels Link Rollout SortedRows TableForecast TimeSplit Tracks Video"

EXEMPT = dict.fromkeys(_RECORDS.split(), "only holds what a timed call takes or returns") | {
    "backend": "sets a name",
    "ETHUCY": "takes only the benchmark's real files, and stores a TrajectoryWindows of them",
    "graphtraj embed": "downloads its network; embed_detections is timed with a local one",
}
