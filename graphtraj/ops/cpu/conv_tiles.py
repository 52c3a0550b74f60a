"""The kernels of a convolution in Winograd's basis.

A thread transforms the patches of a block of tiles, in one chunk of the input's channels. For each
panel of the output's, it then transforms the weights, multiplies and transforms back, in the cache.
Transforming weights anew costs about as much as reading their larger spectra from memory would.
"""

from typing import Any, NamedTuple

from graphtraj.ops.cpu import winograd
from graphtraj.ops.cpu.kernel import Constant, Part, inlined, kernel, outside, share
from graphtraj.ops.cpu.matmul import Matrix, multiply, padded, row_of
from graphtraj.ops.cpu.simd import Values, lanes, load, prefetch, store
from graphtraj.ops.cpu.vectors import fill
from graphtraj.ops.cpu.winograd import TILE, patch_side

PANEL = 32  # output channels of a part
DEPTH = 128  # input channels of a product
BLOCK = 128  # tiles of a product

_SKEW = 16  # between planes, whose elements would otherwise compete for one set of the cache
_LANES = 16  # at most


class Images(NamedTuple):
    """[B, height, width, channels]."""

    values: Values
    height: int
    width: int
    channels: int


class Layout(NamedTuple):
    """`tiles` are cut into `pieces`, and the output's panels into `groups`. Each point of the
    basis has a `wide` plane for the patches, and two `narrow` ones for a panel."""

    tiles: int
    pieces: int
    groups: int
    wide: int
    narrow: int


class _Room(NamedTuple):
    zeros: Values
    halfway: Values
    square: Values
    factors: Values
    products: Values
    patches: Matrix


def plane_sizes(block: int, channels: int) -> tuple[int, int]:
    """`wide` and `narrow`, for blocks of up to `block` tiles."""
    rows, depth = padded(block), min(padded(channels), DEPTH)
    return rows * depth + _SKEW, max(rows, depth) * PANEL + _SKEW


@inlined
def room_size(size: int, layout: Layout) -> int:
    """The elements of one thread's working memory."""
    return PANEL + patch_side(size) ** 2 * (_LANES + _LANES**2 + 2 * layout.narrow + layout.wide)


@inlined
def _room(size: int, layout: Layout, channels: int, rooms: Values, worker: int) -> _Room:
    points, zeros = patch_side(size) ** 2, rooms + worker * room_size(size, layout)
    fill(zeros, PANEL, 0)
    square = zeros + (PANEL + points * _LANES)
    factors, plane = square + points * _LANES**2, points * layout.narrow
    patches = Matrix(factors + 2 * plane, min(padded(channels), DEPTH))
    return _Room(zeros, zeros + PANEL, square, factors, factors + plane, patches)


@inlined
def _corner(images: Images, tile: int) -> tuple[Values, int, int]:
    """The image of a tile, and its first row and column."""
    down, across = (images.height + TILE - 1) // TILE, (images.width + TILE - 1) // TILE
    image = images.values + tile // (down * across) * images.height * images.width * images.channels
    return image, tile // across % down * TILE, tile % across * TILE


@inlined
def _read_square(square: Values, images: Images, tile: int, channel: int, margin: int) -> None:
    """One vector of each cell within `margin` of a tile, with zeros beyond the image."""
    (image, top, left), side, width = _corner(images, tile), TILE + 2 * margin, lanes(square)
    for row in range(side):
        for column in range(side):
            y, x = top + row - margin, left + column - margin
            cell = square + (row * side + column) * width
            if outside(y, images.height) or outside(x, images.width):
                store(cell, width, 0)
            else:
                at = (y * images.width + x) * images.channels + channel
                store(cell, width, load(image + at, images.channels - channel))


@inlined
def _prefetch_tile(images: Images, tile: int, channel: int) -> None:
    """A panel's cells lie too far apart for the hardware to foresee."""
    image, top, left = _corner(images, tile)
    for row in range(top, top + TILE):
        for column in range(left, left + TILE):
            cell = image + ((row * images.width + column) * images.channels + channel)
            prefetch(cell)
            prefetch(cell + (PANEL - 1))


@inlined
def _write_tile(
    images: Images, tile: int, channel: int, square: Values, bias: Values, adds: bool
) -> None:
    (image, top, left), count = _corner(images, tile), images.channels - channel
    offset, width = load(bias + channel, count), lanes(square)
    for row in range(min(TILE, images.height - top)):
        for column in range(min(TILE, images.width - left)):
            at = ((top + row) * images.width + left + column) * images.channels + channel
            start = load(image + at, count) if adds else offset
            store(image + at, count, load(square + (row * TILE + column) * width, width) + start)


@inlined
def _transform_patches(
    size: int, room: _Room, plane: int, x: Images, first: int, last: int, chunk: int
) -> None:
    width = lanes(room.square)
    for tile in range(first, last):
        for line in range(0, min(DEPTH, x.channels - chunk), width):
            _read_square(room.square, x, tile, chunk + line, size // 2)
            out = row_of(room.patches, tile - first) + line
            winograd.of_patch(size, out, plane, room.square, width, room.halfway)


@inlined
def _multiply_points(
    size: int, room: _Room, layout: Layout, stride: int, rows: int, depth: int, transposed: bool
) -> None:
    """`products = patches @ factors` at each point, with the patches `transposed` or not."""
    across, step = (1, room.patches.stride) if transposed else (room.patches.stride, 1)
    for point in range(patch_side(size) ** 2):
        products = Matrix(room.products + point * layout.narrow, stride)
        patches = Matrix(room.patches.values + point * layout.wide, across)
        factors = Matrix(room.factors + point * layout.narrow, stride)
        multiply(products, Matrix(room.zeros, 0), patches, step, factors, rows, depth, False)


@inlined
def _panels(layout: Layout, group: int, channels: int) -> Any:
    first, last = share((channels + PANEL - 1) // PANEL, group, layout.groups)
    return range(first * PANEL, last * PANEL, PANEL)


@inlined
def _read_weights(
    size: int, squares: Values, weight: Matrix, rows: int, row: int, column: int, adjoint: bool
) -> None:
    """A square of lanes x lanes from each of the matrices [rows, weight.stride]. The adjoint's are
    those of the opposite offsets, transposed."""
    width, kinds = lanes(squares), size * size
    for kind in range(kinds):
        square = squares + (kinds - 1 - kind if adjoint else kind) * width * width
        corner = weight.values + ((kind * rows + row) * weight.stride + column)
        for line in range(width):
            count = weight.stride - column if row + line < rows else 0
            store(square + line * width, width, load(corner + line * weight.stride, count))
        if adjoint:
            winograd.transpose(square)


@kernel
def convolve(
    part: Part,
    size: Constant,
    layout: Layout,
    x: Images,
    out: Images,
    rooms: Values,
    weight: Values,
    bias: Values,
    adjoint: bool,
) -> bool:
    """A part is a group of one piece, which is a block."""
    room, width = _room(size, layout, x.channels, rooms, part.worker), lanes(rooms)
    first, last = share(layout.tiles, part.number // layout.groups, layout.pieces)
    rows, across = (out.channels, x.channels) if adjoint else (x.channels, out.channels)
    weights, plane = Matrix(weight, across), layout.narrow

    for chunk in range(0, x.channels, DEPTH):
        depth = min(DEPTH, x.channels - chunk)
        _transform_patches(size, room, layout.wide, x, first, last, chunk)
        for panel in _panels(layout, part.number % layout.groups, out.channels):
            columns = min(PANEL, out.channels - panel)
            stride = padded(columns)
            for line in range(0, depth, width):
                for column in range(0, columns, width):
                    inner, outer = chunk + line, panel + column
                    top, left = (outer, inner) if adjoint else (inner, outer)
                    _read_weights(size, room.square, weights, rows, top, left, adjoint != 0)
                    for step in range(min(width, depth - line)):
                        factor = room.factors + ((line + step) * stride + column)
                        square = room.square + step * width
                        winograd.of_kernel(size, factor, plane, square, width**2, room.halfway)
            _multiply_points(size, room, layout, stride, last - first, depth, False)
            for tile in range(first, last):
                _prefetch_tile(out, tile + 1, panel)
                for column in range(0, columns, width):
                    product = room.products + ((tile - first) * stride + column)
                    winograd.to_tile(size, room.square, width, product, plane, room.halfway)
                    _write_tile(out, tile, panel + column, room.square, bias, chunk > 0)
    return True


@kernel
def weight_gradient(
    part: Part,
    size: Constant,
    layout: Layout,
    x: Images,
    grad: Images,
    rooms: Values,
    slabs: Values,
) -> bool:
    """A part is a group of one chunk of one piece, whose blocks add up in a slab of its own."""
    room, width = _room(size, layout, x.channels, rooms, part.worker), lanes(rooms)
    chunks, matrix = (x.channels + DEPTH - 1) // DEPTH, x.channels * grad.channels
    piece, chunk = divmod(part.number // layout.groups, chunks)
    chunk = chunk * DEPTH
    start, stop = share(layout.tiles, piece, layout.pieces)
    plane = layout.narrow
    depth, blocks = min(DEPTH, x.channels - chunk), (stop - start + BLOCK - 1) // BLOCK
    slab = Matrix(slabs + (piece * size * size * matrix + chunk * grad.channels), grad.channels)

    for block in range(blocks):
        first, last = share(stop - start, block, blocks)
        first, last = start + first, start + last
        _transform_patches(size, room, layout.wide, x, first, last, chunk)
        for panel in _panels(layout, part.number % layout.groups, grad.channels):
            columns = min(PANEL, grad.channels - panel)
            stride = padded(columns)
            for tile in range(first, last):
                _prefetch_tile(grad, tile + 1, panel)
                for column in range(0, columns, width):
                    _read_square(room.square, grad, tile, panel + column, 0)
                    factor = room.factors + ((tile - first) * stride + column)
                    winograd.of_tile(size, factor, plane, room.square, width, room.halfway)
            _multiply_points(size, room, layout, stride, depth, last - first, True)
            for line in range(depth):
                for column in range(0, columns, width):
                    product, count = room.products + (line * stride + column), columns - column
                    winograd.to_kernel(size, room.square, width, product, plane, room.halfway)
                    for kind in range(size * size):
                        total = row_of(slab, line) + (kind * matrix + panel + column)
                        value = load(room.square + kind * width, width)
                        store(total, count, value + load(total, count) if block else value)
    return True
