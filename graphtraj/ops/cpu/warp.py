"""`ops.warp_mix` on the CPU, a row of pixels at a time."""

from typing import Any

from torch import Tensor

from graphtraj.ops.cpu.conv_tiles import Images
from graphtraj.ops.cpu.kernel import Part, inlined, kernel, share
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.simd import Values, lanes, load, splat, store, total
from graphtraj.ops.cpu.threads import part_count, thread_count
from graphtraj.ops.opaque import opaque


@inlined
def _between(place: float, size: int) -> tuple[int, int, float]:
    """The samples on either side of `place`, and the second one's share. NaN is safe."""
    place = min(place, size - 1.0) if place > 0 else 0.0
    first = int(place)
    return first, min(first + 1, size - 1), place - first


@inlined
def _lerp(values: Values, first: int, second: int, weight: float, count: int) -> Any:
    start = load(values + first, count)
    return start + (load(values + second, count) - start) * weight


@kernel
def _warp_rows(
    part: Part,
    images: Images,
    cells: Images,
    leads: int,
    grids: int,
    rows: Values,
    height: int,
    columns: Values,
    width: int,
    rooms: Values,
    out: Values,
) -> bool:
    fields, depth, length = cells.channels, images.channels, cells.width * cells.channels
    line, down, across = rooms + part.worker * length, cells.height, cells.width / images.width
    start, stop = share(grids * height, part.number, part.total)
    for number in range(start, stop):
        grid, y = number // height, rows[number % height]
        image = images.values + grid // leads * images.height * images.width * depth
        above, below, weight = _between((y + 0.5) * down / images.height - 0.5, down)
        for at in range(0, length, lanes(line)):
            values, count = cells.values + (grid * down * length + at), length - at
            store(line + at, count, _lerp(values, above * length, below * length, weight, count))

        for column in range(width):
            x = columns[column]
            first, second, weight = _between((x + 0.5) * across - 0.5, cells.width)
            a, b = line + first * fields, line + second * fields
            left, right, rightwards = _between(x - a[0] - (b[0] - a[0]) * weight, images.width)
            top, bottom, downwards = _between(y - a[1] - (b[1] - a[1]) * weight, images.height)
            # A displacement of NaN must show in the result.
            sums = splat(out, 0 * (a[0] + a[1] + b[0] + b[1]))
            for at in range(0, depth, lanes(out)):
                count, stride, ends = (
                    depth - at,
                    images.width * depth,
                    (left * depth, right * depth),
                )
                upper = _lerp(image + (top * stride + at), ends[0], ends[1], rightwards, count)
                lower = _lerp(image + (bottom * stride + at), ends[0], ends[1], rightwards, count)
                gains = _lerp(line + (3 + at), first * fields, second * fields, weight, count)
                sums = sums + gains * (upper + (lower - upper) * downwards)
            out[number * width + column] = total(sums) + a[2] + (b[2] - a[2]) * weight
    return True


def _allocate(terms: list[Tensor]) -> Tensor:
    _, cells, rows, columns = terms
    return empty(*cells.shape[:2], rows.shape[0], columns.shape[0], dtype=cells.dtype)


@opaque(_allocate)
def warp_mix(terms: list[Tensor]) -> Tensor:
    """As `reference.warp_mix`."""
    (images, cells, rows, columns), out = (term.contiguous() for term in terms), _allocate(terms)
    (batch, leads, *sizes), threads = cells.shape, thread_count(8 * out.numel())
    rooms = cells.new_empty(threads, sizes[1] * sizes[2])
    given = images, *images.shape[1:], cells, *sizes, leads, batch * leads
    places = rows, len(rows), columns, len(columns)
    _warp_rows(out.dtype, images.shape[3])(
        threads, part_count(threads), *given, *places, rooms, out
    )
    return out
