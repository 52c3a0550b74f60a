"""SocialCircle's three layers in one pass."""

from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.backends import all_run_on_kernels
from graphtraj.ops.checks import accumulating_type, check_shapes
from graphtraj.ops.cpu import circle as cpu_circle

Layer = tuple[Tensor, Tensor]  # weight [out, in] and bias [out]


def circle_mlp(x: Tensor, components: Tensor, first: Layer, second: Layer, fuse: Layer) -> Tensor:
    """`tanh(fuse([x, tanh(second(relu(first(components))))]))`, with no hidden layer stored.

    A row of `components` of all zeros is an empty sector: it costs less, and takes no gradient.

    Args:
        x: [R, F].
        components: [R, D].
        first, second, fuse: The weights and biases of layers D to H, H to H, and F + H to C.

    Returns:
        [R, C].
    """
    rows, hidden, channels = x.shape[0], first[1].numel(), fuse[1].numel()
    expected = [
        ("x", (rows, fuse[0].shape[-1] - hidden)),
        ("components", (rows, first[0].shape[-1])),
        ("the first weight", (hidden, components.shape[-1])),
        ("the first bias", (hidden,)),
        ("the second weight", (hidden, hidden)),
        ("the second bias", (hidden,)),
        ("the fuse weight", (channels, x.shape[-1] + hidden)),
        ("the fuse bias", (channels,)),
    ]
    terms = [x, components, *first, *second, *fuse]
    check_shapes(expected, terms, x.device)
    terms = [term.to(accumulating_type(x.dtype)) for term in terms]
    fast = all_run_on_kernels(terms)
    return (cpu_circle if fast else reference).circle_mlp(terms, []).to(x.dtype)
