"""`ops.warp_mix` on the CPU, a row of pixels at a time."""

from typing import Any, NamedTuple

from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.autograd import differentiable, like_terms
from graphtraj.ops.cpu.conv_tiles import Images
from graphtraj.ops.cpu.kernel import Part, inlined, kernel, share
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.simd import Values, lanes, load, splat, store, total
from graphtraj.ops.cpu.threads import part_count, thread_count
from graphtraj.ops.cpu.vectors import add, fill
from graphtraj.ops.opaque import opaque

# `terms` and `given` are as in `reference.warp_mix` throughout.


class _Warp(NamedTuple):
    """`leads` grids of cells for each image, and the points to compute."""

    images: Images
    cells: Images
    leads: int
    grids: int
    rows: Values
    height: int
    columns: Values
    width: int


class _Between(NamedTuple):
    """Where the samples on either side of a place begin, and the second one's share."""

    first: int
    second: int
    weight: float


@inlined
def _between(place: float, size: int, stride: int) -> _Between:
    """NaN is safe."""
    place = min(place, size - 1.0) if place > 0 else 0.0
    first = int(place)
    return _Between(first * stride, min(first + 1, size - 1) * stride, place - first)


@inlined
def _lerp(values: Values, at: _Between, count: int) -> Any:
    start = load(values + at.first, count)
    return start + (load(values + at.second, count) - start) * at.weight


@inlined
def _lerp_one(values: Values, at: _Between) -> float:
    return values[at.first] + (values[at.second] - values[at.first]) * at.weight


@inlined
def _unlerp(values: Values, at: _Between, count: int, grad: Any) -> None:
    """Add the gradient of `_lerp` to `values`."""
    add(values + at.first, count, grad * (1 - at.weight))
    add(values + at.second, count, grad * at.weight)


@inlined
def _fill_line(warp: _Warp, grid: int, y: float, line: Values) -> _Between:
    """Write the grid's fields at the height `y`, for each column of cells."""
    cells, length = warp.cells, warp.cells.width * warp.cells.channels
    rows = _between((y + 0.5) * cells.height / warp.images.height - 0.5, cells.height, length)
    for at in range(0, length, lanes(line)):
        values = cells.values + (grid * cells.height * length + at)
        store(line + at, length - at, _lerp(values, rows, length - at))
    return rows


@inlined
def _origin(warp: _Warp, line: Values, x: float, y: float) -> tuple[_Between, float, float]:
    """The columns of cells around a point, and the x and y from which its contents come."""
    place = (x + 0.5) * (warp.cells.width / warp.images.width) - 0.5
    cells = _between(place, warp.cells.width, warp.cells.channels)
    return cells, x - _lerp_one(line, cells), y - _lerp_one(line + 1, cells)


@inlined
def _pixels(warp: _Warp, grid: int, x: float, y: float) -> tuple[Values, _Between, _Between]:
    """The grid's image, and its columns and rows around a point."""
    values, height, width, depth = warp.images
    image = values + grid // warp.leads * height * width * depth
    return image, _between(x, width, depth), _between(y, height, width * depth)


@kernel
def _forward(part: Part, warp: _Warp, rooms: Values, out: Values) -> bool:
    depth, line = warp.images.channels, rooms + part.worker * warp.cells.width * warp.cells.channels
    start, stop = share(warp.grids * warp.height, part.number, part.total)
    for number in range(start, stop):
        grid, row = number // warp.height, warp.rows[number % warp.height]
        _fill_line(warp, grid, row, line)
        for column in range(warp.width):
            cells, x, y = _origin(warp, line, warp.columns[column], row)
            image, across, down = _pixels(warp, grid, x, y)
            sums = splat(out, 0 * (x + y))  # a displacement of NaN must show in the result
            for at in range(0, depth, lanes(out)):
                upper = _lerp(image + (down.first + at), across, depth - at)
                lower = _lerp(image + (down.second + at), across, depth - at)
                gains = _lerp(line + (3 + at), cells, depth - at)
                sums = sums + gains * (upper + (lower - upper) * down.weight)
            out[number * warp.width + column] = total(sums) + _lerp_one(line + 2, cells)
    return True


@inlined
def _differentiate_point(
    warp: _Warp, grid: int, column: float, row: float, grad: float, line: Values, grad_line: Values
) -> None:
    cells, x, y = _origin(warp, line, column, row)
    image, across, down = _pixels(warp, grid, x, y)
    depth, by_x, by_y = warp.images.channels, splat(line, 0), splat(line, 0)
    for at in range(0, depth, lanes(line)):
        left = _lerp(image + (across.first + at), down, depth - at)
        right = _lerp(image + (across.second + at), down, depth - at)
        upper = _lerp(image + (down.first + at), across, depth - at)
        lower = _lerp(image + (down.second + at), across, depth - at)
        gains = _lerp(line + (3 + at), cells, depth - at)
        by_x, by_y = by_x + gains * (left - right), by_y + gains * (upper - lower)
        moved = upper + (lower - upper) * down.weight
        _unlerp(grad_line + (3 + at), cells, depth - at, moved * grad)
    # Beyond the border, a displacement changes nothing.
    slopes = 1.0 * (x > 0) * total(by_x), 1.0 * (y > 0) * total(by_y), 1.0
    for field in range(3):
        grad_line[cells.first + field] += grad * slopes[field] * (1 - cells.weight)
        grad_line[cells.second + field] += grad * slopes[field] * cells.weight


@kernel
def _backward(part: Part, warp: _Warp, rooms: Values, grad: Values, grad_cells: Values) -> bool:
    """Differentiate one grid."""
    grid, length = part.number, warp.cells.width * warp.cells.channels
    line, grad_line = rooms + 2 * part.worker * length, rooms + (2 * part.worker + 1) * length
    grad_grid = grad_cells + grid * warp.cells.height * length
    fill(grad_grid, warp.cells.height * length, 0)
    for number in range(warp.height):
        row, grad_row = warp.rows[number], grad + (grid * warp.height + number) * warp.width
        rows = _fill_line(warp, grid, row, line)
        fill(grad_line, length, 0)
        for column in range(warp.width):
            x = warp.columns[column]
            _differentiate_point(warp, grid, x, row, grad_row[column], line, grad_line)
        for at in range(0, length, lanes(line)):
            _unlerp(grad_grid + at, rows, length - at, load(grad_line + at, length - at))
    return True


def _as_warp(terms: list[Tensor], given: list[Tensor]) -> tuple[Any, ...]:
    cells, images, rows, columns = (tensor.contiguous() for tensor in (*terms, *given))
    batch, leads, *sizes = cells.shape
    points = rows, len(rows), columns, len(columns)
    return images, *images.shape[1:], cells, *sizes, leads, batch * leads, *points


def _allocate(terms: list[Tensor], given: list[Tensor]) -> list[Tensor]:
    (cells,), (_, rows, columns) = terms, given
    return [empty(*cells.shape[:2], rows.shape[0], columns.shape[0], dtype=cells.dtype)]


@opaque(_allocate)
def warp_mix_forward(terms: list[Tensor], given: list[Tensor]) -> list[Tensor]:
    (cells,), (out,) = terms, _allocate(terms, given)
    threads = thread_count(8 * out.numel())
    rooms = cells.new_empty(threads, *cells.shape[3:])
    launch = _forward(out.dtype, given[0].shape[3])
    launch(threads, part_count(threads), *_as_warp(terms, given), rooms, out)
    return [out]


@opaque(like_terms)
def warp_mix_backward(terms: list[Tensor], given: list[Tensor], grad: list[Tensor]) -> list[Tensor]:
    (cells,), found, threads = terms, like_terms(terms), thread_count(8 * grad[0].numel())
    rooms, grids = cells.new_empty(2 * threads, *cells.shape[3:]), cells.shape[:2].numel()
    launch = _backward(cells.dtype, given[0].shape[3])
    launch(threads, grids, *_as_warp(terms, given), rooms, grad[0].contiguous(), *found)
    return found


warp_mix = differentiable(reference.warp_mix, warp_mix_forward, warp_mix_backward)
