"""Finds, in the records of a sweep, where we fall short. Each kind is sorted worst first."""

from collections.abc import Callable, Iterator
from statistics import geometric_mean
from typing import Any

Record = dict[str, Any]
Gaps = Iterator[tuple[float, str]]  # how many times too bad, and in words

_NOISE = 0.95  # of a ratio of times
_CALL_SECONDS = 15e-6  # by which a call through Python may trail a native one
_GROWTH = 1.5  # times that of the job, which leaves room for outgrowing the cache
_LEAST_BYTES = 8e6  # the memory of a process says little below this
_THREAD_GAIN, _MODEL_SHARE, _SCATTER_MEAN = 1.6, 0.8, 2


def label(record: Record) -> str:
    threads = f", threads: {record['threads']}" if "threads" in record else ""
    return f"{record['row']} ({record['pass']}, {record['size']}{threads})"


def speedup(record: Record) -> float | None:
    """None without a rival."""
    is_rival = record["peer"] and record["target"]["extra_seconds"] is None
    return record["peer_seconds"] / record["seconds"] if is_rival else None


def sibling(record: Record, records: list[Record], **changes: Any) -> Record | None:
    """The record of the same row, pass, size and threads, but for the `changes`."""
    wanted = {key: record[key] for key in ("row", "pass", "size", "threads")} | changes
    return next((r for r in records if all(r.get(k) == v for k, v in wanted.items())), None)


def growth(record: Record, records: list[Record]) -> dict[str, float]:
    """From the large size to this tenfold one: of the job, time, memory and the peer's time."""
    if record["size"] != "tenfold" or not (large := sibling(record, records, size="large")):
        return {}
    found = {"job": record["job"] / large["job"], "time": record["seconds"] / large["seconds"]}
    if record["bytes"] > _LEAST_BYTES:
        found["memory"] = record["bytes"] / max(large["bytes"], _LEAST_BYTES)
    if record["peer"] in large["contenders"]:
        found["peer's time"] = record["peer_seconds"] / large["contenders"][record["peer"]]
    return found


def thread_gain(record: Record, records: list[Record]) -> float | None:
    single = sibling(record, records, threads=1) if record["threads"] > 1 else None
    return None if single is None else single["seconds"] / record["seconds"]


def _slower(record: Record, _: list[Record]) -> Gaps:
    ratio = speedup(record)
    if ratio and ratio < _NOISE and record["seconds"] - record["peer_seconds"] > _CALL_SECONDS:
        times = f"{record['seconds'] * 1e3:,.2f} against {record['peer_seconds'] * 1e3:,.2f} ms"
        yield 1 / ratio, f"{ratio:.2f}x of {record['peer']}, {times}"


def _growing(record: Record, records: list[Record]) -> Gaps:
    found = growth(record, records)
    if found and (excess := max(found["time"], found.get("memory", 0)) / found["job"]) > _GROWTH:
        yield excess, ", ".join(f"{name} {value:.1f}x" for name, value in found.items())


def _off_target(record: Record, _: list[Record]) -> Gaps:
    if record["size"] not in ("large", "tenfold") and record["family"] != "starts":
        return
    target, seconds, size, peer = (record[key] for key in ("target", "seconds", "bytes", "peer"))
    least = target["backward_speedup" if record["pass"] == "backward" else "speedup"]
    floors = {
        "speed-up": (speedup(record), least),
        "a second": (record["job"] / seconds, target["rate"]),
    }
    ceilings = {
        "of the peer's memory": (
            peer and size / max(record["peer_bytes"], 1),
            target["memory_share"],
        ),
        "GB": (size / 1e9, target["gigabytes"]),
        "s": (seconds, target["seconds"]),
        f"s more than {peer}": (peer and seconds - record["peer_seconds"], target["extra_seconds"]),
    }
    for unit, (found, bound) in floors.items():
        if found and found < bound:
            yield bound / found, f"{found:.2f} {unit}, not {bound:g}"
    for unit, (found, bound) in ceilings.items():
        if found and bound and found > bound:
            yield found / bound, f"{found:.2f} {unit}, not {bound:g}"


def _one_sided(record: Record, records: list[Record]) -> Gaps:
    is_judged = record["limit"] == "arithmetic" and record["size"] in ("large", "tenfold")
    if is_judged and (gain := thread_gain(record, records)) and gain < _THREAD_GAIN:
        yield _THREAD_GAIN / gain, f"{gain:.2f}x"


def _starved(record: Record, _: list[Record]) -> Gaps:
    shares = record["notes"].get("shares")
    if shares and shares["model"] < _MODEL_SHARE:
        words = ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
        yield _MODEL_SHARE / max(shares["model"], 1e-3), words


_KINDS: dict[str, Callable[[Record, list[Record]], Gaps]] = {
    "Slower than the baseline": _slower,
    "Growing faster than the job": _growing,
    "Short of a target": _off_target,
    f"Compute-bound kernels that gain under {_THREAD_GAIN}x from threads": _one_sided,
    f"Epochs with under {_MODEL_SHARE:.0%} in the model": _starved,
}


def find_gaps(records: list[Record]) -> dict[str, list[str]]:
    """For each kind of gap, a line for each row that has it, with that row's worst case."""
    found = {"Broken": [f"{label(r)}: {r['error']}" for r in records if "error" in r]}
    records = [record for record in records if "error" not in record]
    for title, kind in _KINDS.items():
        gaps = [(bad, r, words) for r in records for bad, words in kind(r, records)]
        by_row: dict[str, list[str]] = {}
        for _, record, words in sorted(gaps, key=lambda gap: -gap[0]):
            by_row.setdefault(record["row"], []).append(f"{label(record)}: {words}")
        found[title] = [
            worst + (f"; and {len(rest)} more" if rest else "") for worst, *rest in by_row.values()
        ]
    ratios = [ratio for r in records if r["family"] == "scatter" and (ratio := speedup(r))]
    if ratios and (mean := geometric_mean(ratios)) < _SCATTER_MEAN:
        found["Short of a target"].insert(0, f"scatter: a mean of {mean:.2f}x, not {_SCATTER_MEAN}")
    return found
