import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from benchmarks.plain_social import copy_transformer
from graphtraj.models import MSN, EV2Net, TrajectoryTransformer, V2Net
from graphtraj.models.context_map import social_map, turned_context
from graphtraj.models.keypoints import fill_keypoints
from graphtraj.models.motion import rotate
from graphtraj.models.spectra import from_spectrum, to_spectrum
from graphtraj.models.transformer_core import TransformerCore

SMALL = {"channels": 16, "num_layers": 1, "heads": 2, "feed_forward_channels": 16}
BATCH = torch.tensor([0, 0, 0, 1, 2, 2])
BACKBONES = pytest.mark.parametrize("kind", [TrajectoryTransformer, MSN, V2Net, EV2Net])


def walks(agents=6):
    return (0.4 * torch.randn(agents, 8, 2)).cumsum(1).double()


@BACKBONES
@pytest.mark.parametrize("circle", [True, False])
def test_backbones_read_their_neighbours_and_turn_with_the_scene(kind, circle):
    model, history, noise = kind(circle, **SMALL).eval(), walks(), torch.randn(6, 8, 16)
    paths = model(history, BATCH, noise=noise)
    assert paths.shape == (6, 1 if kind is TrajectoryTransformer else 20, 12, 2)
    assert model(history[:0]).shape == (0, *paths.shape[1:])
    paths.square().sum().backward()
    assert all(parameter.grad.any() for parameter in model.parameters())

    assert_close(model(history[:3], noise=noise[:3]), paths[:3], atol=1e-4, rtol=0)
    targets = torch.tensor([4, 1])
    assert_close(
        model(history, BATCH, targets, noise=noise[targets]), paths[targets], atol=1e-4, rtol=0
    )
    alone = model(history[:1], noise=noise[:1])
    assert ((alone - paths[:1]).abs().max() > 1e-4) == (circle or kind is MSN)
    angle = torch.full((6,), 2.0).double()
    moved = model(rotate(history, angle) + 3e6, BATCH, noise=noise)
    assert_close(moved - 3e6, rotate(paths, angle), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (MSN, {"second_stage": True}),
        (V2Net, {"second_stage": True, "use_map": True, "keypoints": (3, 7, 11)}),
        (EV2Net, {"spectrum": "haar", "second_stage": True, "use_map": True}),
        (EV2Net, {"rotation": "original", "least_scale": 0.05, "nearest": 1, "drop_broken": True}),
        (V2Net, {"rotation": None, "circle": {"heading_difference": True, "sectors": 4}}),
    ],
)
def test_options(kind, options):
    model, history = kind(styles=3, **options, **SMALL), walks()
    history[0, :6], history[1], history[2, 3] = math.nan, 1, math.nan
    paths = model(history, BATCH)
    paths.square().sum().backward()
    assert paths.shape == (6, 3, 12, 2)
    assert all(p.grad.any() and p.grad.isfinite().all() for p in model.parameters())


def test_the_authors_cap_drops_the_target_only_in_larger_scenes():
    history = (
        torch.tensor([[0, 0], [-1, 0], [0, 5], [0, 0], [0, 0], [-1, 0]])
        .double()[:, None]
        .repeat(1, 8, 1)
    )
    history[:, 0, 0] -= 1
    speed = V2Net(nearest=1, **SMALL).observe(history, BATCH).components[..., 0]
    assert speed[0].tolist() == [0, 0, 0, 0, 1, 0, 0, 0]
    assert speed[4].tolist() == [1, 0, 0, 0, 1, 0, 0, 0]


def test_the_core_is_torchs_transformer():
    core = TransformerCore(5, 3, 16, 2, 4, 24).eval()
    theirs = torch.nn.Transformer(16, 4, 2, 2, 24, batch_first=True).eval()
    copy_transformer(core, theirs)

    def embedded(linear, tokens):
        wave = [
            [math.sin(t / 1e4 ** (c // 2 / 8) + c % 2 * math.pi / 2) for c in range(16)]
            for t in range(tokens.shape[1])
        ]
        return 4 * linear(tokens).tanh() + torch.tensor(wave)

    source, target = torch.randn(2, 8, 5), torch.randn(2, 6, 3)
    inputs = embedded(core.source_embedding, source), embedded(core.target_embedding, target)
    assert_close(
        core(source, target), theirs(*inputs, tgt_mask=theirs.generate_square_subsequent_mask(6))
    )


def test_the_bilinear_embedding_pools_the_whole_outer_product():
    embedding, spectrum = EV2Net(**SMALL).embedding, torch.randn(3, 8, 4)
    x = embedding[:4](spectrum)
    pooled = torch.nn.functional.max_pool2d(x[..., None] * x[..., None, :], 2)
    assert_close(embedding(spectrum), embedding[5:](pooled.flatten(2)))


def test_spectra():
    path = walks()
    dft = np.exp(-2j * np.pi * np.outer(range(8), range(8)) / 8) @ path.numpy()
    assert np.allclose(to_spectrum(path, "fft"), np.concatenate([dft.real, dft.imag], 2))
    assert_close(to_spectrum(path, "haar").norm(), path.norm())
    for kind in ("fft", "haar"):
        assert_close(from_spectrum(to_spectrum(path, kind), 8, kind), path)


def test_keypoints_are_filled_at_constant_acceleration():
    keypoints, velocity = torch.randn(3, 2), torch.randn(2)
    pos, speed, expected = torch.zeros(2), velocity, []
    for keypoint, n in zip(keypoints, (5, 4, 3), strict=True):
        acceleration = 2 * (keypoint - pos - n * speed) / (n * (n + 1))
        for _ in range(n):
            speed = speed + acceleration
            expected.append(pos := pos + speed)
    filled = fill_keypoints(keypoints, (4, 8, 11), velocity)
    assert_close(filled, torch.stack(expected))
    assert_close(filled[[4, 8, 11]], keypoints)
    assert_close(fill_keypoints(keypoints[:1], [3], None)[1], keypoints[0] / 2)


def test_both_maps_agree_on_where_things_are():
    history = torch.tensor([[0, 0], [1.2, 3.2]])[:, None].repeat(1, 8, 1)
    context = torch.zeros(1, 100, 100)
    context[0, 80:85, 60:65] = math.log(21)  # the neighbour stands there for 20 steps
    for heading in torch.tensor([[0], [math.pi / 2]]):
        found = social_map(history, None, torch.tensor([0]), heading)
        assert_close(turned_context(context, heading), found, atol=1e-4, rtol=0)
    model = MSN(**SMALL).eval()
    assert not model(history, context=context.repeat(2, 1, 1)).allclose(model(history))
    with pytest.raises(ValueError, match="use_map"):
        V2Net(**SMALL)(history, context=context)
