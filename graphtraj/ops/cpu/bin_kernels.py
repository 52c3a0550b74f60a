"""Kernels that sum each receiver's senders by where they stand: in a sector, or in a grid cell."""

import math
from typing import Any, NamedTuple

import numba

from graphtraj.ops.cpu.kernel import Constant, Part, inlined, kernel, outside, share
from graphtraj.ops.cpu.rows import Ranges, is_bad_range
from graphtraj.ops.cpu.simd import Values, load, local, splat, sqrt, store, where, with_lanes
from graphtraj.ops.cpu.vectors import add_row, fill

SECTOR_COLUMNS = 3  # distance, angle and count, after the senders' own
_CHUNK = 64  # pairs that are measured together
_VECTOR = 16
_ROOM = 5 * _CHUNK
_TAN_SIXTEENTH_TURN = math.tan(math.pi / 8)


class Layout(NamedTuple):
    """`series` is how many terms the arctangent needs for this type, or 0 for a grid."""

    series: Constant
    width: Constant  # of the senders' features
    bins: int  # sectors, or cells along a side


class Points(NamedTuple):
    """Senders with features and positions. Receivers with centres, and in `frame` their headings
    in radians or their grids' sides."""

    x: Values
    pos: Values
    centre: Values
    frame: Values
    targets: int


class _Chunk(NamedTuple):
    dx: Values
    dy: Values
    bin: Values  # not yet rounded down, for sectors
    distance: Values
    angle: Values


@inlined
def _is_sectors(layout: Layout) -> bool:
    return layout.series > 0


@inlined
def _chunk_in(room: Values) -> _Chunk:
    return _Chunk(room, room + _CHUNK, room + 2 * _CHUNK, room + 3 * _CHUNK, room + 4 * _CHUNK)


@inlined
def _turns(dx: Any, dy: Any, room: Values, terms: int) -> Any:
    """atan2(dy, dx) / 2 pi, in [0, 1]. Exact on the axes and the diagonals, where sectors meet."""
    across, up = where(dx < 0, dx * -1, dx), where(dy < 0, dy * -1, dy)
    low, high = where(up > across, across, up), where(up > across, up, across)
    from_diagonal = low > high * _TAN_SIXTEENTH_TURN
    tangent = where(from_diagonal, low - high, low) / where(from_diagonal, low + high, high)
    series, square = splat(room, 0), tangent * tangent * -1
    for term in range(terms - 1, -1, -1):
        series = series * square + 1 / ((2 * term + 1) * math.tau)
    turn = where(from_diagonal, series * tangent + 0.125, series * tangent)
    turn = where(up > across, turn * -1 + 0.25, turn)
    turn = where(dx < 0, turn * -1 + 0.5, turn)
    return where(dy < 0, turn * -1 + 1, turn)


@inlined
def _measure(
    layout: Layout,
    graph: Ranges,
    points: Points,
    target: int,
    begin: int,
    count: int,
    chunk: _Chunk,
) -> bool:
    """Fill `chunk` for `count` senders of `target`, from position `begin` on."""
    for pair in range(count):
        source = graph.order[begin + pair]
        if outside(source, graph.sources):
            return False
        chunk.dx[pair] = points.pos[2 * source] - points.centre[2 * target]
        chunk.dy[pair] = points.pos[2 * source + 1] - points.centre[2 * target + 1]
    if _is_sectors(layout):
        heading = points.frame[target] / math.tau
        heading -= math.floor(heading) if abs(heading) < 2**52 else 0
        for at in range(0, count, _VECTOR):
            dx, dy = load(chunk.dx + at, _VECTOR), load(chunk.dy + at, _VECTOR)
            distance = sqrt(dx * dx + dy * dy)
            turn = _turns(dx, dy, chunk.dx, layout.series) - heading
            turn = where(distance == 0, 0, where(turn < 0, turn + 1, turn))
            sector = where(turn > 0, turn * layout.bins, 0)
            store(chunk.bin + at, _VECTOR, where(sector < layout.bins, sector, layout.bins - 1))
            store(chunk.distance + at, _VECTOR, distance)
            store(chunk.angle + at, _VECTOR, turn * math.tau)
    return True


@inlined
def _bin(layout: Layout, points: Points, chunk: _Chunk, pair: int, source: int, target: int) -> int:
    """The bin of a measured pair, or -1."""
    if _is_sectors(layout):
        return min(int(chunk.bin[pair]), layout.bins - 1)
    side, cells = numba.float64(points.frame[target]), layout.bins  # as `cell_of` rounds
    if source == target or not (
        (abs(chunk.dx[pair]) < side / 2) & (abs(chunk.dy[pair]) < side / 2)
    ):
        return -1
    column = int((chunk.dx[pair] / side + 0.5) * cells)
    row = int((0.5 - chunk.dy[pair] / side) * cells)
    return min(column, cells - 1) + cells * min(row, cells - 1)


@inlined
def table_shape(layout: Layout) -> tuple[int, int]:
    """A receiver's rows and columns."""
    if _is_sectors(layout):
        return layout.bins, layout.width + SECTOR_COLUMNS
    return layout.bins * layout.bins, layout.width


@kernel
def bins_forward(part: Part, layout: Layout, graph: Ranges, points: Points, out: Values) -> bool:
    """Write each receiver's table."""
    chunk, width = _chunk_in(local(with_lanes(out, _VECTOR), _ROOM)), layout.width
    fill(chunk.dx, 2 * _CHUNK, 1)
    rows, columns = table_shape(layout)
    first, last = share(points.targets, part.number, part.total)
    fill(out + first * rows * columns, (last - first) * rows * columns, 0)
    for target in range(first, last):
        if is_bad_range(graph, target):
            return False
        for begin in range(graph.start[target], graph.stop[target], _CHUNK):
            count = min(graph.stop[target] - begin, _CHUNK)
            if not _measure(layout, graph, points, target, begin, count, chunk):
                return False
            for pair in range(count):
                source = graph.order[begin + pair]
                row = _bin(layout, points, chunk, pair, source, target)
                if row < 0:
                    continue
                total = out + (target * rows + row) * columns
                add_row(total, points.x + source * width, width)
                if _is_sectors(layout):
                    total[width] += chunk.distance[pair]
                    total[width + 1] += chunk.angle[pair]
                    total[width + 2] += 1
    return True


@kernel
def bins_backward(
    part: Part, layout: Layout, graph: Ranges, points: Points, grad: Values, grads: Points
) -> bool:
    """Every receiver of a scene writes to the same senders, so each part adds to a slab of its own
    in `grads.x` and `grads.pos`."""
    of_x = grads.x + part.number * graph.sources * layout.width
    of_pos = grads.pos + part.number * graph.sources * 2
    chunk, width = _chunk_in(local(with_lanes(grad, _VECTOR), _ROOM)), layout.width
    fill(chunk.dx, 2 * _CHUNK, 1)
    rows, columns = table_shape(layout)
    first, last = share(points.targets, part.number, part.total)
    for target in range(first, last):
        if is_bad_range(graph, target):
            return False
        pull_x, pull_y, twist = 0.0, 0.0, 0.0
        for begin in range(graph.start[target], graph.stop[target], _CHUNK):
            count = min(graph.stop[target] - begin, _CHUNK)
            if not _measure(layout, graph, points, target, begin, count, chunk):
                return False
            for pair in range(count):
                source = graph.order[begin + pair]
                row = _bin(layout, points, chunk, pair, source, target)
                if row < 0:
                    continue
                given = grad + (target * rows + row) * columns
                add_row(of_x + source * width, given, width)
                if _is_sectors(layout) and chunk.distance[pair] != 0:
                    inverse = 1 / chunk.distance[pair]
                    radial, tangential = given[width] * inverse, given[width + 1] * inverse**2
                    along_x = radial * chunk.dx[pair] - tangential * chunk.dy[pair]
                    along_y = radial * chunk.dy[pair] + tangential * chunk.dx[pair]
                    of_pos[2 * source] += along_x
                    of_pos[2 * source + 1] += along_y
                    pull_x, pull_y = pull_x - along_x, pull_y - along_y
                    twist -= given[width + 1]
        if _is_sectors(layout):
            grads.centre[2 * target], grads.centre[2 * target + 1] = pull_x, pull_y
            grads.frame[target] = twist
    return True
