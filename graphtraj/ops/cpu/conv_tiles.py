"""The kernels of a convolution in Winograd's basis.

A wave of patches is transformed once. Each further part then takes a panel of output channels,
transforms the weights that it needs, multiplies and transforms back, all within the cache.
Transforming weights anew costs about as much as reading their larger spectra from memory would.
"""

from typing import NamedTuple

from graphtraj.ops.cpu import winograd
from graphtraj.ops.cpu.kernel import Constant, Part, inlined, kernel, outside, share
from graphtraj.ops.cpu.matmul import Matrix, multiply, padded
from graphtraj.ops.cpu.rows import fill
from graphtraj.ops.cpu.simd import Values, lanes, load, prefetch, store
from graphtraj.ops.cpu.winograd import TILE, patch_side

PANEL = 32  # output channels of a part
DEPTH = 128  # input channels of a product
BLOCK = 128  # tiles of a product

_SKEW = 16  # between planes, whose elements would otherwise compete for one set of the cache
_PLANE = max(DEPTH, BLOCK) * PANEL + _SKEW
_LANES = 16  # at most


class Images(NamedTuple):
    """[B, height, width, channels]."""

    values: Values
    height: int
    width: int
    channels: int


class Wave(NamedTuple):
    """The transformed patches of some `tiles`, as [chunks of DEPTH, points, tiles, channels]."""

    spectra: Values
    first: int
    tiles: int
    channels: int


class _Room(NamedTuple):
    zeros: Values
    halfway: Values
    square: Values
    factors: Values
    products: Values


@inlined
def room_size(size: int) -> int:
    """The elements of one thread's working memory."""
    return PANEL + patch_side(size) ** 2 * (_LANES + _LANES * _LANES + 2 * _PLANE)


@inlined
def plane_size(tiles: int, channels: int) -> int:
    """The elements from one point of a wave to the next."""
    return padded(tiles) * min(padded(channels), DEPTH) + _SKEW


@inlined
def _room(size: int, rooms: Values, worker: int) -> _Room:
    points, zeros = patch_side(size) ** 2, rooms + worker * room_size(size)
    fill(zeros, PANEL, 0)
    square = zeros + (PANEL + points * _LANES)
    factors = square + points * _LANES * _LANES
    return _Room(zeros, zeros + PANEL, square, factors, factors + points * _PLANE)


@inlined
def _spectrum(size: int, wave: Wave, point: int, tile: int, channel: int) -> Matrix:
    plane = channel // DEPTH * patch_side(size) ** 2 + point
    stride = min(padded(wave.channels), DEPTH)
    at = plane * plane_size(wave.tiles, wave.channels) + tile * stride + channel % DEPTH
    return Matrix(wave.spectra + at, stride)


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
def _write_tile(images: Images, tile: int, channel: int, square: Values, bias: Values) -> None:
    (image, top, left), count = _corner(images, tile), images.channels - channel
    offset, width = load(bias + channel, count), lanes(square)
    for row in range(min(TILE, images.height - top)):
        for column in range(min(TILE, images.width - left)):
            at = ((top + row) * images.width + left + column) * images.channels + channel
            store(image + at, count, load(square + (row * TILE + column) * width, width) + offset)


@kernel
def transform_patches(
    part: Part, size: Constant, wave: Wave, images: Images, rooms: Values
) -> bool:
    room, plane = _room(size, rooms, part.worker), plane_size(wave.tiles, wave.channels)
    first, last = share(wave.tiles, part.number, part.total)
    for tile in range(first, last):
        for channel in range(0, images.channels, lanes(rooms)):
            _read_square(room.square, images, wave.first + tile, channel, size // 2)
            out = _spectrum(size, wave, 0, tile, channel).values
            winograd.of_patch(size, out, plane, room.square, lanes(rooms), room.halfway)
    return True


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
    wave: Wave,
    out: Images,
    rooms: Values,
    weight: Values,
    bias: Values,
    adjoint: bool,
    block: int,
) -> bool:
    """A part is a panel of `block` tiles."""
    room, width = _room(size, rooms, part.worker), lanes(rooms)
    panels = (out.channels + PANEL - 1) // PANEL
    first, panel = part.number // panels * block, part.number % panels * PANEL
    tiles, columns = min(block, wave.tiles - first), min(PANEL, out.channels - panel)
    stride = padded(columns)
    weights = Matrix(weight, wave.channels if adjoint else out.channels)
    rows = out.channels if adjoint else wave.channels

    for chunk in range(0, wave.channels, DEPTH):
        depth = min(DEPTH, wave.channels - chunk)
        for line in range(0, depth, width):
            for column in range(0, columns, width):
                inner, outer = chunk + line, panel + column
                row, across = (outer, inner) if adjoint else (inner, outer)
                _read_weights(size, room.square, weights, rows, row, across, adjoint != 0)
                for step in range(min(width, depth - line)):
                    factor = room.factors + ((line + step) * stride + column)
                    square = room.square + step * width
                    winograd.of_kernel(size, factor, _PLANE, square, width * width, room.halfway)
        for point in range(patch_side(size) ** 2):
            products = Matrix(room.products + point * _PLANE, stride)
            start = products if chunk else Matrix(room.zeros, 0)
            patches = _spectrum(size, wave, point, first, chunk)
            factors = Matrix(room.factors + point * _PLANE, stride)
            multiply(products, start, patches, 1, factors, tiles, depth, False)

    for tile in range(tiles):
        _prefetch_tile(out, wave.first + first + tile + 1, panel)
        for column in range(0, columns, width):
            product = room.products + (tile * stride + column)
            winograd.to_tile(size, room.square, width, product, _PLANE, room.halfway)
            _write_tile(out, wave.first + first + tile, panel + column, room.square, bias)
    return True


@kernel
def weight_gradient(
    part: Part, size: Constant, wave: Wave, grad: Images, rooms: Values, total: Values
) -> bool:
    """A part is a panel of one chunk. The first wave writes `total`, and the others add to it."""
    room, width = _room(size, rooms, part.worker), lanes(rooms)
    panels = (grad.channels + PANEL - 1) // PANEL
    chunk, panel = part.number // panels * DEPTH, part.number % panels * PANEL
    depth, columns = min(DEPTH, wave.channels - chunk), min(PANEL, grad.channels - panel)
    stride = padded(columns)

    for first in range(0, wave.tiles, BLOCK):
        tiles = min(BLOCK, wave.tiles - first)
        for tile in range(tiles):
            _prefetch_tile(grad, wave.first + first + tile + 1, panel)
            for column in range(0, columns, width):
                _read_square(room.square, grad, wave.first + first + tile, panel + column, 0)
                factor = room.factors + (tile * stride + column)
                winograd.of_tile(size, factor, _PLANE, room.square, width, room.halfway)
        for point in range(patch_side(size) ** 2):
            products = Matrix(room.products + point * _PLANE, stride)
            start = products if first else Matrix(room.zeros, 0)
            patches = _spectrum(size, wave, point, first, chunk)
            factors = Matrix(room.factors + point * _PLANE, stride)
            transposed = Matrix(patches.values, 1)
            multiply(products, start, transposed, patches.stride, factors, depth, tiles, False)

    for line in range(depth):
        for column in range(0, columns, width):
            product = room.products + (line * stride + column)
            winograd.to_kernel(size, room.square, width, product, _PLANE, room.halfway)
            for kind in range(size * size):
                at = (kind * wave.channels + chunk + line) * grad.channels + panel + column
                value = load(room.square + kind * width, width)
                if wave.first:
                    value = value + load(total + at, columns - column)
                store(total + at, columns - column, value)
    return True
