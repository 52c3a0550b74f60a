import pytest
import torch
from scipy.ndimage import map_coordinates
from torch.autograd import gradcheck, gradgradcheck
from torch.nn.functional import pad
from torch.testing import assert_close

from graphtraj import ops
from graphtraj.ops.cpu import conv
from tests.helpers import with_gradients


@pytest.fixture
def winograd(monkeypatch):
    """Takes the kernels for every size."""
    monkeypatch.setattr(conv, "pays", lambda *_: True)


def by_offsets(x, weight, bias):
    size, (_, height, width, _) = round(len(weight) ** 0.5), x.shape
    x = pad(x, (0, 0, *[size // 2] * 4))
    offsets = [divmod(kind, size) for kind in range(len(weight))]
    return bias + sum(
        x[:, i : i + height, j : j + width] @ weight[i * size + j] for i, j in offsets
    )


def conv_terms(batch, height, width, inputs, outputs, size, dtype=torch.float64):
    shapes = (batch, height, width, inputs), (size * size, inputs, outputs), (outputs,)
    return [torch.randn(shape, dtype=dtype) for shape in shapes]


@pytest.mark.parametrize("size", [3, 5, 7])
@pytest.mark.parametrize(
    "shape",
    [
        (1, 1, 1, 1, 1),
        (2, 7, 9, 19, 37),
        (1, 5, 3, 150, 131),
        (5, 30, 41, 5, 33),
        (2, 8, 8, 32, 16),
    ],
)
def test_winograd_equals_the_sum_over_offsets(winograd, shape, size):
    terms = conv_terms(*shape, size)
    expected = with_gradients(by_offsets, *terms)
    assert_close(with_gradients(ops.grid_conv, *terms), expected, rtol=1e-9, atol=1e-8)
    found = with_gradients(ops.grid_conv, *(term.float() for term in terms))
    for ours, exact in zip(found, expected, strict=True):
        assert (ours - exact).norm() <= 5e-5 * exact.norm()


@pytest.mark.cpu_only
def test_a_wide_layer_takes_the_kernels_and_repeats_on_any_number_of_threads(monkeypatch):
    terms = conv_terms(2, 40, 37, 32, 70, 5, torch.float32)
    terms[0] = terms[0].transpose(1, 2)
    expected = with_gradients(by_offsets, *terms)
    monkeypatch.delattr(ops.reference, "conv2d")
    found = with_gradients(ops.grid_conv, *terms)
    assert_close(found[0], expected[0], rtol=1e-3, atol=5e-3)
    torch.set_num_threads(3)
    assert_close(with_gradients(ops.grid_conv, *terms)[:3], found[:3], rtol=0, atol=0)


@pytest.mark.parametrize("height", [1, 5, 12])
@pytest.mark.parametrize("size", [1, 3, 9])
def test_small_layers_and_other_kernel_sizes(size, height):
    terms = conv_terms(2, height, 9, 3, 2, size)
    assert_close(with_gradients(ops.grid_conv, *terms), with_gradients(by_offsets, *terms))


def gate_terms(rows, width):
    wide = torch.randn(rows, 7 * width + 1, dtype=torch.float64) * 3
    return [wide[:, 1 : 3 * width + 1], torch.randn(width, rows).double().t()]


@pytest.mark.parametrize("width", [1, 7, 37])
def test_gated_memory(width):
    def plain(gates, memory):
        i, f, g = gates.reshape(-1, 3, width).unbind(1)
        return memory / (1 + (-f - 0.7).exp()) + g.tanh() / (1 + (-i).exp())

    terms = gate_terms(300, width)
    found = with_gradients(lambda *terms: ops.gated_memory(*terms, 0.7), *terms)
    assert_close(found, with_gradients(plain, *terms))
    terms[0][2, 0] = torch.nan
    assert ops.gated_memory(*terms).isnan().nonzero().tolist() == [[2, 0]]


def warp_terms(depth=3):
    shapes = (2, 24, 16, depth), (2, 3, 3, 4, 3 + depth)
    images, cells = (torch.randn(shape, dtype=torch.float64) for shape in shapes)
    return [
        images,
        cells * 4,
        torch.linspace(-2, 26, 9).double(),
        torch.linspace(-1, 17, 7).double(),
    ]


@pytest.mark.parametrize("depth", [1, 8, 70])
@pytest.mark.cpu_only
def test_warp_mix_equals_scipy(depth):
    images, cells, rows, columns = terms = warp_terms(depth)
    y, x = torch.meshgrid(rows, columns, indexing="ij")

    def read(field, y, x):
        return torch.from_numpy(map_coordinates(field, [y, x], order=1, mode="nearest"))

    dx, dy, offset, *gains = (
        read(field, (y + 0.5) / 8 - 0.5, (x + 0.5) / 4 - 0.5) for field in cells[1, 2].unbind(2)
    )
    moved = (read(channel, y - dy, x - dx) for channel in images[1].unbind(2))
    found = ops.warp_mix(*terms)
    assert_close(found[1, 2], offset + sum(a * b for a, b in zip(gains, moved, strict=True)))
    with ops.backend("reference"):
        assert_close(ops.warp_mix(*terms), found)


@pytest.mark.parametrize("depth", [1, 8, 70])
def test_warp_mix_has_the_gradients_of_its_definition(depth):
    images, cells, rows, columns = terms = warp_terms(depth)

    def of_cells(cells):
        return ops.warp_mix(images, cells, rows, columns)

    found = with_gradients(of_cells, cells), with_gradients(ops.warp_mix, *terms)
    with ops.backend("reference"):
        assert_close(found, (with_gradients(of_cells, cells), with_gradients(ops.warp_mix, *terms)))
    assert gradcheck(of_cells, cells.requires_grad_(), fast_mode=True)


def test_warp_mix_compiles(compiled):
    images, cells, *points = warp_terms()

    def of_cells(cells):
        return ops.warp_mix(images, cells, *points)

    assert_close(with_gradients(compiled(of_cells), cells), with_gradients(of_cells, cells))


def test_warp_mix_at_no_points_has_no_gradient():
    images, cells, rows, columns = warp_terms()
    for points in (rows[:0], columns), (rows, columns[:0]):
        ops.warp_mix(images, cells.requires_grad_(), *points).sum().backward()
    assert not cells.grad.any()


def test_warp_mix_finds_far_pixels_in_half_precision():
    images, cells = torch.arange(600).remainder(2).view(1, 1, 600, 1), torch.tensor([0, 0, 0, 1])
    terms = images.bfloat16(), cells.bfloat16().view(1, 1, 1, 1, 4)
    found = ops.warp_mix(*terms, torch.zeros(1), torch.tensor([512.0, 513]))
    assert found.dtype == torch.bfloat16 and found.flatten().tolist() == [0, 1]


@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_warp_mix_follows_no_wild_displacement(backend):
    images, cells, rows, columns = warp_terms()
    cells[0, 0, :, :, 0], cells[0, 1, :, :, 1], cells[0, 2, :, :, 0] = torch.nan, torch.inf, -1e30
    with ops.backend(backend):
        found = ops.warp_mix(images, cells, rows, columns)
    assert found[0, :2].isnan().all() and found[0, 2].isfinite().all() and found[1].isfinite().all()


@pytest.mark.parametrize(
    ("op", "terms"),
    [
        (ops.grid_conv, lambda: conv_terms(2, 5, 6, 3, 2, 3)),
        (ops.gated_memory, lambda: gate_terms(4, 3)),
    ],
)
def test_second_derivatives_and_compilation(winograd, compiled, op, terms):
    terms = [term.requires_grad_() for term in terms()]
    assert gradcheck(op, terms, fast_mode=True) and gradgradcheck(op, terms, fast_mode=True)
    assert_close(with_gradients(compiled(op), *terms), with_gradients(op, *terms))


def test_wrong_shapes_are_refused():
    (x, weight, bias), (gates, memory) = conv_terms(1, 4, 4, 3, 2, 3), gate_terms(4, 3)
    images, cells, rows, columns = warp_terms()
    for call in [
        lambda: ops.grid_conv(x[0], weight),
        lambda: ops.grid_conv(x, weight[:4]),
        lambda: ops.grid_conv(x[..., :2], weight),
        lambda: ops.grid_conv(x, weight, bias[:1]),
        lambda: ops.gated_memory(gates[:3], memory),
        lambda: ops.warp_mix(images[..., :2], cells, rows, columns),
        lambda: ops.warp_mix(images[:1], cells, rows, columns),
    ]:
        with pytest.raises(ValueError, match="must have shape"):
            call()
