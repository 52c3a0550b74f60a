"""The records of a sweep as Markdown."""

from collections.abc import Iterable, Sequence
from statistics import geometric_mean
from typing import Any

from benchmarks.sweep.gaps import Record, find_gaps, growth, speedup, thread_gain

_COLUMNS = "Row|Pass|Size|Threads|ms|MB|Fastest peer|Its ms|Its MB|Speed-up|Limit|Remarks"


def _line(cells: Iterable[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def _head(columns: Sequence[str]) -> list[str]:
    return [_line(columns), "|---" * len(columns) + "|"]


def _shown(value: float | None, form: str, unit: float = 1) -> str:
    return "" if value is None else form.format(value / unit)


HEAD = "\n".join(_head(_COLUMNS.split("|")))


def record_line(record: Record, records: list[Record]) -> str:
    place = [record["row"], record["pass"], record["size"]]
    if "error" in record:
        return _line([*place, *[""] * 8, record["error"]])
    notes = record["notes"]
    remarks = [
        *(f"{name} grew {value:.1f}x" for name, value in growth(record, records).items()),
        *(f"{peer} left out: {why}" for peer, why in record["left_out"].items() if why != "slower"),
        *(f"{name} {share:.0%}" for name, share in notes.get("shares", {}).items()),
        *([f"said first: {notes['said']}"] if "said" in notes else []),
    ]
    is_here = record["family"] != "starts"  # the memory of another process is not measured
    figures = [
        record["threads"],
        _shown(record["seconds"], "{:,.3f}", 1e-3),
        _shown(record["bytes"] if is_here else None, "{:,.0f}", 1e6),
        record["peer"] or "",
        _shown(record["peer_seconds"], "{:,.3f}", 1e-3),
        _shown(record["peer_bytes"] if is_here else None, "{:,.0f}", 1e6),
        _shown(speedup(record), "{:.2f}x"),
        f"{record['limit_share']:.0%} of {record['limit']}" if record["limit"] else "",
    ]
    return _line([*place, *figures, "; ".join(remarks)])


def gap_lines(records: list[Record], most: int | None = None) -> list[str]:
    """The gaps, with the `most` rows of each kind."""
    lines = []
    for title, rows in find_gaps(records).items():
        lines += ["", f"**{title}:** {len(rows) or 'none'}", *[""] * bool(rows)]
        lines += [f"- {row}" for row in rows[:most]]
    return lines


def _mean(values: Iterable[float | None]) -> str:
    known = [value for value in values if value]
    return f"{geometric_mean(known):.1f}x" if known else ""


def _family_line(family: str, records: list[Record], threads: int) -> str:
    own = [r for r in records if r["family"] == family and r["threads"] == threads]
    rivalled = [r for r in own if speedup(r)]
    worst = min(rivalled, key=lambda r: speedup(r) or 0, default=None)
    sizes = "small", "large", "tenfold"
    return _line(
        [
            family,
            f"{len({r['row'] for r in own})} ({len({r['row'] for r in rivalled})})",
            *(_mean(speedup(r) for r in own if r["size"] == size) for size in sizes),
            f"{speedup(worst):.2f}x, {worst['row']}" if worst else "",
            _mean(10 * g["time"] / g["job"] for r in own if (g := growth(r, records))),
            _mean(thread_gain(r, records) for r in own if r["size"] == "tenfold"),
        ]
    )


def summary(sweep: dict[str, Any]) -> str:
    """For the manual: geometric means by family on all threads, epochs, starts, the worst gaps."""
    records = [record for record in sweep["records"] if "error" not in record]
    threads = max((record["threads"] for record in records), default=1)
    lines = [", ".join(f"{key}: {value}" for key, value in sweep["machine"].items()), ""]
    columns = (
        "Family|Rows (with a peer)|Small|Large|Tenfold|Worst|Time for 10x the job|Threads' gain"
    )
    lines += _head(columns.split("|"))
    families = dict.fromkeys(r["family"] for r in records if r["family"] != "starts")
    lines += [_family_line(family, records, threads) for family in families]
    usual = [r for r in records if r["threads"] == threads]
    longest = {r["row"]: r for r in sorted(usual, key=lambda r: r["job"]) if "shares" in r["notes"]}
    if epochs := [longest[row] for row in sorted(longest)]:
        lines += ["", *_head(["Epoch", *map(str.capitalize, epochs[0]["notes"]["shares"])])]
        for record in epochs:
            shares = (f"{share:.0%}" for share in record["notes"]["shares"].values())
            lines.append(_line([record["row"], *shares]))
    if starts := [r for r in usual if r["family"] == "starts"]:
        lines += ["", *_head(["In a new process", "Seconds", "Importing PyG"])]
        for record in starts:
            seconds = (_shown(record[key], "{:.2f}") for key in ("seconds", "peer_seconds"))
            lines.append(_line([record["row"], *seconds]))
    return "\n".join([*lines, *gap_lines(sweep["records"], 5)])
