"""Does each job of a command once: across its processes, and across runs that were cut short."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from graphtraj.runtime.errors import InputError
from graphtraj.runtime.files import atomic_path
from graphtraj.runtime.progress import with_progress
from graphtraj.runtime.ranks import own_share, ranks

_JOINING = timedelta(minutes=20)
_PATIENCE = timedelta(days=2)  # for the slowest process


def is_finished(out: Path, inputs: Iterable[Path | None]) -> bool:
    """Whether `out` was written after its `inputs`. Outputs appear only when they are whole."""
    times = [path.stat().st_mtime_ns for path in inputs if path is not None and path.exists()]
    return out.is_file() and out.stat().st_mtime_ns >= max(times, default=0)


class Job(NamedTuple):
    """A result that can be written as JSON: how to `compute` it, and from which files."""

    compute: Callable[[], Any]
    inputs: Sequence[Path | None]


def _result(name: str, job: Job, keep: Path | None, settings: Any) -> Any:
    if keep is None:
        return job.compute()
    found = [(path.resolve(), path.stat()) for path in job.inputs if path and path.exists()]
    files = [(str(path), state.st_size, state.st_mtime_ns) for path, state in found]
    digest = hashlib.sha256(repr((name, files, settings)).encode()).hexdigest()
    if not (stored := keep / f"{digest[:24]}.json").is_file():
        text = json.dumps(job.compute())
        with atomic_path(stored) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return json.loads(stored.read_bytes())


def _join_others() -> Any:
    from lightning.pytorch.plugins.environments import SLURMEnvironment
    from torch import distributed

    if ranks().launcher == "srun":
        cluster = SLURMEnvironment(auto_requeue=False)
        os.environ.update(MASTER_ADDR=cluster.main_address, MASTER_PORT=str(cluster.main_port))
    distributed.init_process_group("gloo", None, _JOINING, ranks().size, ranks().rank)
    return distributed.new_group(timeout=_PATIENCE)


def shared_results(
    jobs: Mapping[str, Job],
    keep: Path | None = None,
    settings: Any = None,
    progress: str | None = None,
) -> dict[str, Any] | None:
    """Do this process's share of `jobs`. The first process gets all results, and the others None.

    Args:
        jobs: By name. Every process must have the same.
        keep: A folder in which each result is stored, and from which it is taken next time, if its
            inputs and the `settings` are as they were.
        settings: All else that the results depend on, with a `repr` that shows it.
        progress: The label of a progress bar, which a single process shows.
    """
    if ranks().size == 1:
        return {
            name: _result(name, job, keep, settings)
            for name, job in with_progress(jobs.items(), progress)
        }
    from torch import distributed

    group = _join_others()
    found, problem = {}, None
    try:
        for name in own_share(list(jobs)):
            found[name] = _result(name, jobs[name], keep, settings)
    except (InputError, OSError) as error:  # the others must not wait in vain
        problem = str(error)
    texts: list[Any] = [None] * ranks().size
    distributed.all_gather_object(texts, json.dumps([found, problem]), group)
    distributed.destroy_process_group()
    for part, problem in map(json.loads, texts):
        if problem is not None:
            raise InputError(problem)
        found |= part
    return None if ranks().rank else {name: found[name] for name in jobs}
