from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.testing import assert_close

from benchmarks.plain_social import PlainSocialGAN
from benchmarks.social import draw_scenes
from graphtraj import Forecaster
from graphtraj.forecasting import as_trajectories, loops, simulate_walkers
from graphtraj.forecasting.adversarial import Adversaries
from graphtraj.forecasting.losses import adversarial_loss
from graphtraj.forecasting.networks import likeliest_first
from graphtraj.forecasting.recipes import RECIPES
from graphtraj.forecasting.sampling import TrainingScenes
from graphtraj.forecasting.training import train_forecaster
from graphtraj.models import SocialGAN, SocialGANDiscriminator
from graphtraj.runtime.errors import InputError

CORE = {"channels": 16, "num_layers": 1, "heads": 2, "feed_forward_channels": 16, "dropout": 0.1}
SMALL = {
    "default": {"channels": 64, "num_blocks": 1, "message_channels": 8},
    "social-gan": {"pool_hidden_channels": 16, "discriminator": {"kind": "local"}},
    "transformer": CORE,
    "msn": CORE | {"second_stage": True},
    "v2net": CORE | {"circle": False},
    "ev2net": CORE,
}
WALKERS = [simulate_walkers(30, 150)]


def train(model="default", epochs=2, steps=3, **arguments):
    recipe = replace(
        RECIPES[model], epochs=epochs, steps_per_epoch=steps, batch_size=16, validation=0.3
    )
    return train_forecaster(WALKERS, model, recipe, SMALL[model], **arguments)


@pytest.mark.parametrize("model", SMALL)
def test_every_model_trains_and_is_saved_whole(tmp_path, model):
    forecaster = train(model, epochs=1)
    forecaster.save(tmp_path / "model")
    results = [
        f.predict_table(WALKERS[0], 60).forecast
        for f in (forecaster, Forecaster.load(tmp_path / "model"))
    ]
    assert_array_equal(*(result.paths for result in results))
    assert np.isfinite(results[0].paths).all() and np.allclose(results[0].probability.sum(1), 1)


@pytest.mark.parametrize(
    ("model", "steps", "limit"), [("default", 100, 0.3), ("social-gan", 250, 0.9)]
)
def test_straight_walkers_are_learnt_in_all_directions(model, steps, limit):
    moves = 0.5 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
    paths = moves[:, None] * np.arange(4, 34)[:, None]
    frame, agent = np.tile(np.arange(30), 4), np.arange(4).repeat(30)
    recipe = replace(RECIPES[model], epochs=1, steps_per_epoch=steps, batch_size=32)
    forecaster = train_forecaster(
        [as_trajectories(frame, agent, paths.reshape(-1, 2), 2.5)], model, recipe
    )
    errors = np.linalg.norm(forecaster.predict(paths[:, :8]).paths - paths[:, None, 8:20], axis=3)
    # Standing still would be 3.25 m off. Of the default model, only the likeliest counts.
    counted = errors[:, :1] if model == "default" else errors
    assert (counted.mean(2).min(1) < limit).all()


@pytest.mark.parametrize("model", ["default", "social-gan", "ev2net"])
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, monkeypatch, model):
    unbroken, step = train(model).network.state_dict(), loops._Loop.training_step

    def failing(self, number, *others):
        if number == 4:
            raise MemoryError
        step(self, number, *others)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(loops._Loop, "training_step", failing)
        train(model, checkpoint=tmp_path / "run")
    resumed = train(model, checkpoint=tmp_path / "run", resume=True)
    assert_close(resumed.network.state_dict(), unbroken, rtol=0, atol=0)


@pytest.mark.parametrize("model", ["default", "social-gan"])
def test_the_best_epoch_is_kept_when_training_goes_wrong(monkeypatch, model):
    best = {}

    def spoil(self):
        if self.current_epoch == 1:
            best.update({name: value.clone() for name, value in self.network.state_dict().items()})
            self.network.head.bias.data += 100

    monkeypatch.setattr(loops._Loop, "on_train_epoch_start", spoil)
    assert_close(train(model, epochs=3).network.state_dict(), best, rtol=0, atol=0)


def test_the_gan_losses_equal_the_plain_ones_with_their_gradients():
    sizes = [3, 1, 5]
    paths, batch = draw_scenes(sizes, 20)
    ours = Adversaries(SocialGAN().double(), SocialGANDiscriminator().double())
    data = *paths.double().split([8, 12], 1), batch, ours.generator.draw_noise(batch, 6)

    def differentiated(losses):
        torch.manual_seed(1)
        values = sum(losses.generator_losses(*data)), losses.discriminator_loss(*data)
        return values, list(
            map(torch.autograd.grad, values, (list(m.parameters()) for m in ours), strict=True)
        )

    assert_close(differentiated(ours), differentiated(PlainSocialGAN(*ours, sizes)))


def test_styles_are_weighted_by_their_wins_at_the_agents_pace():
    priors = np.array(train("v2net", epochs=1).settings.priors)
    assert priors[2].max() > 10 * priors[2].min() and np.allclose(priors.sum(1), 1)
    # One style for standing, three that go ahead, and four that never win.
    paths = torch.tensor([0.0, 4, 5, 6, -9, -9, -9, -9]).view(1, 8, 1, 1).repeat(2, 1, 12, 2)
    standing, walking = [0.9, 0.03, 0.03, 0.03] + [0.0025] * 4, [0.03] + [0.32] * 3 + [0.0025] * 4
    history = torch.stack([torch.zeros(8, 2), torch.ones(8, 2).cumsum(0)])
    paths, _ = likeliest_first(paths, None, history, [standing, walking, walking])
    assert paths[:, 0, -1, 0].tolist() == [0, 5] and (paths[:, 4:] == -9).all()


def test_labels_are_smoothed_within_0_and_1():
    # At a logit of 0, the gradient is 0.5 less the label.
    logit = torch.zeros(1, requires_grad=True)
    for is_real, low in [(True, 0.7), (False, 0)]:
        labels = [
            0.5 - torch.autograd.grad(adversarial_loss(logit, is_real), logit)[0]
            for _ in range(100)
        ]
        assert low <= min(labels) < low + 0.05 and low + 0.25 < max(labels) <= low + 0.3


def test_without_augmentation_a_batch_holds_true_windows():
    plain = {"other_paces": 0, "backwards": 0, "scale": 0, "jitter": 0, "short": 0, "enlarged": 0}
    walkers = WALKERS[0]
    history, _, targets, future = TrainingScenes(
        WALKERS, replace(RECIPES["default"], **plain), False
    )[5]
    # Turning and mirroring keep each point's distance from the origin.
    radius = np.linalg.norm(walkers.position[walkers.by_agent[0]], axis=1)
    windows = np.lib.stride_tricks.sliding_window_view(radius, 20)
    drawn = np.linalg.norm(np.concatenate([history[targets], future], axis=1), axis=2)
    assert len(drawn) == 256 and (np.abs(drawn[:, None] - windows).max(2).min(1) < 1e-6).all()


def test_what_cannot_be_trained_is_named():
    with pytest.raises(InputError, match="20 steps"):
        train_forecaster([simulate_walkers(steps=15)])
    with pytest.raises(InputError, match="cannot be built"):
        train_forecaster(WALKERS, options={"width": 3})
    with pytest.raises(InputError, match="second_stage must be true or false"):
        train_forecaster(WALKERS, "msn", options={"second_stage": "no"})
    with pytest.raises(InputError, match="12 steps, not 8"):
        train_forecaster(WALKERS, "social-gan", options={"horizon": 8})
