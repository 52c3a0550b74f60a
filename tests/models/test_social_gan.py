import pytest
import torch
from torch.testing import assert_close

from graphtraj.models import SocialGAN, SocialGANDiscriminator
from graphtraj.models.social_gan_weights import read_discriminator, read_generator
from tests.helpers import read_parity

BATCH = torch.tensor([0, 0, 0, 1, 2, 2])


def walks(steps=8):
    return (0.3 * torch.randn(len(BATCH), steps, 2)).cumsum(1)


@pytest.mark.parametrize(
    "name",
    ["no-pool", "pool", "pool-every-step", "grid", "discriminator-local", "discriminator-global"],
)
def test_parity(real_data, name):
    part, settings = read_parity(real_data, f"socialgan-{name}")
    kind, translate = SocialGAN, read_generator
    if "discriminator" in name:
        kind, translate = SocialGANDiscriminator, read_discriminator
    model, inputs = kind.from_original(part("weights."), **settings).eval(), part("input.")
    out, (expected,) = model(**inputs), part("output.").values()
    (out * part("")["cotangent"]).sum().backward()

    assert (out - expected).norm() <= 1e-4 * expected.norm()
    _, gradients = translate(part("grad."))
    for key, parameter in model.named_parameters():
        assert (parameter.grad - gradients[key]).norm() <= 1e-4 * gradients[key].norm(), key


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pooling": None, "noise_channels": None},
        {"pooling": None, "pool_every_step": True},
        {"pooling": "grid", "pool_every_step": True, "decoder_channels": 24},
        {"num_layers": 2, "dropout": 0.2, "pool_every_step": True},
        {"batch_norm": True, "act": "leaky_relu", "noise_type": "uniform", "noise_per": "agent"},
    ],
    ids=str,
)
def test_options_train_and_keep_scenes_and_samples_apart(options):
    model, history = SocialGAN(pool_hidden_channels=32, horizon=5, **options), walks()
    assert model(history[:1], BATCH[:1]).shape == (1, 20, 5, 2)  # one agent, in training mode
    model(history, BATCH).sum().backward()
    assert all(parameter.grad.any() for parameter in model.encoder.parameters())

    noise = model.eval().draw_noise(BATCH, 3)
    together = model(history, BATCH, noise)
    for scene in (BATCH == 0, BATCH == 1):
        alone = model(history[scene], None, noise[scene, 1:2])
        assert_close(alone, together[scene, 1:2], atol=1e-4, rtol=1e-4)


def test_decoding_at_once_equals_decoding_in_steps():
    model, history = SocialGAN().double(), walks().double().requires_grad_()
    noise, wanted = model.draw_noise(BATCH, 2), [history, *model.parameters()]

    def run():
        out = model(history, BATCH, noise)
        return out, torch.autograd.grad(out.square().sum(), wanted)

    at_once = run()
    calls = []
    model.head.register_forward_hook(lambda *_: calls.append(1))
    assert_close(run(), at_once)
    assert len(calls) == 12


def test_noise_is_shared_by_a_scene_or_drawn_for_each_agent():
    shared = SocialGAN().draw_noise(BATCH * 1000)
    assert shared[0].equal(shared[2]) and not shared[0].equal(shared[3])
    own = SocialGAN(noise_per="agent", noise_type="uniform").draw_noise(BATCH)
    assert not own[0].equal(own[2]) and -1 <= own.min() < -0.9 and 0.9 < own.max() <= 1


@pytest.mark.parametrize("kind", ["local", "global"])
def test_a_negative_logit_stays_negative_with_a_gradient(kind):
    model, path = SocialGANDiscriminator(kind=kind), walks(20).requires_grad_()
    model.classifier.lins[-1].bias.data.fill_(-50)
    logits = model(path, BATCH)
    logits.sum().backward()
    assert (logits < -10).all() and path.grad.any()


def test_the_discriminator_takes_a_short_path_back_at_its_first_velocity():
    model, path = SocialGANDiscriminator(), walks(20)
    path[0, 0] = 2 * path[0, 1] - path[0, 2]
    short = path.clone()
    short[0, 0] = torch.nan
    torch.testing.assert_close(model(short, BATCH), model(path, BATCH))


def test_the_batch_norm_after_the_original_logit_is_kept():
    nn = torch.nn
    original = nn.ModuleDict(
        {
            "encoder": nn.ModuleDict(
                {"spatial_embedding": nn.Linear(2, 4), "encoder": nn.LSTM(4, 6)}
            ),
            "real_classifier": nn.Sequential(
                nn.Linear(6, 5), nn.BatchNorm1d(5), nn.ReLU(), nn.Linear(5, 1), nn.BatchNorm1d(1)
            ),
        }
    )
    original.real_classifier(3 * torch.randn(50, 6))
    path = walks(20)
    moves = path.diff(dim=1, prepend=path[:, :1]).transpose(0, 1)
    state = original.encoder.encoder(original.encoder.spatial_embedding(moves))[0][-1]
    model = SocialGANDiscriminator.from_original(original.state_dict()).eval()
    assert_close(model(path), original.real_classifier.eval()(state).squeeze(1))
