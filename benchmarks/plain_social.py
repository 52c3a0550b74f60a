"""Social GAN and SocialCircle as a competent user writes them in plain PyTorch, on our weights."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, linear, max_pool2d, one_hot, pad
from torch_geometric.utils import to_dense_batch

from graphtraj.models.keypoints import fill_keypoints
from graphtraj.models.motion import rotate
from graphtraj.models.spectra import from_spectrum, to_spectrum


def _dense(layer: Any, x: Tensor) -> Tensor:
    return linear(x, layer.weight, layer.bias)


def pool(layer: Any, x: Tensor, pos: Tensor, sizes: Sequence[int]) -> Tensor:
    """A loop over the scenes, each with all its pairs as one dense tensor."""
    pooled, (first, second) = [], layer.mlp.lins
    for state, place in zip(x.split(sizes), pos.split(sizes), strict=True):
        offsets = _dense(layer.embedding, place - place.unsqueeze(1))
        pairs = torch.cat([offsets, state.expand(len(state), -1, -1)], dim=2)
        pooled.append(_dense(second, _dense(first, pairs).relu_()).relu_().max(1).values)
    return torch.cat(pooled)


def circle(
    layer: Any, x: Tensor, history: Tensor, batch: Tensor, heading: Tensor | None = None
) -> Tensor:
    """All scenes padded to one size, with a mask for each sector, applied by a matrix product."""
    padded, present = to_dense_batch(history, batch)
    pos, speed = padded[:, :, -1], (padded[:, :, -1] - padded[:, :, 0]).norm(dim=2)
    dx, dy = (axis.unsqueeze(1) - axis.unsqueeze(2) for axis in pos.unbind(2))
    distance, angle = torch.hypot(dx, dy), torch.atan2(dy, dx)
    if heading is not None:
        angle = (angle - to_dense_batch(heading, batch)[0].unsqueeze(2)) * (distance > 0)
    angle = angle % math.tau
    sector = (angle * (layer.sectors / math.tau)).long().clamp(max=layer.sectors - 1)
    mask = (one_hot(sector, layer.sectors) * present[:, None, :, None]).to(x.dtype)
    components = torch.stack([speed.unsqueeze(1).expand_as(angle), distance, angle], dim=3)
    means = (mask.mT @ components / mask.sum(2).clamp(min=1).unsqueeze(3))[present]
    embedded = _dense(layer.embedding[2], _dense(layer.embedding[0], means).relu_()).tanh_()
    return _dense(layer.lin, torch.cat([x, embedded], dim=2)).tanh_()


class PlainSocialGAN:
    """The losses of a training step, as in the paper: the whole generator runs for each sample."""

    def __init__(self, generator: Any, discriminator: Any, sizes: Sequence[int]) -> None:
        self.generator, self.discriminator, self.sizes = generator, discriminator, list(sizes)

    @staticmethod
    def _encode(encoder: Any, path: Tensor) -> Tensor:
        moves = pad(path.diff(dim=1), (0, 0, 1, 0)).transpose(0, 1)
        return encoder.lstm(encoder.embedding(moves))[1][0][0]

    def _generate(self, history: Tensor, noise: Tensor) -> Tensor:
        model = self.generator
        state = self._encode(model.encoder, history)
        pooled = pool(model.pool, state, history[:, -1], self.sizes)
        hidden = torch.cat([model.context(torch.cat([state, pooled], dim=1)), noise], dim=1)
        cell, move, moves = torch.zeros_like(hidden), history[:, -1] - history[:, -2], []
        for _ in range(model.horizon):
            weights = model.decoder.lstm.all_weights[0]
            hidden, cell = torch.lstm_cell(model.decoder.embedding(move), (hidden, cell), *weights)
            moves.append(move := model.head(hidden))
        return torch.stack(moves, dim=1)

    def _judge(self, history: Tensor, future: Tensor, is_real: bool) -> Tensor:
        model, path = self.discriminator, torch.cat([history, future], dim=1)
        logits = model.classifier(
            pool(model.pool, self._encode(model.encoder, path), path[:, 0], self.sizes)
        )
        label = 0.3 * torch.rand((), device=logits.device)
        return binary_cross_entropy_with_logits(
            logits, (1 - label if is_real else label).expand_as(logits)
        )

    def discriminator_loss(
        self, history: Tensor, future: Tensor, _: Tensor, noise: Tensor
    ) -> Tensor:
        with torch.no_grad():
            drawn = history[:, -1:] + self._generate(history, noise[:, 0]).cumsum(1)
        return self._judge(history, future, True) + self._judge(history, drawn, False)

    def generator_losses(
        self, history: Tensor, future: Tensor, _: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        moves = torch.stack([self._generate(history, sample) for sample in noise.unbind(1)], dim=1)
        errors = (
            (moves - future.diff(dim=1, prepend=history[:, -1:]).unsqueeze(1))
            .square()
            .sum(3)
            .mean(2)
        )
        variety = torch.stack([scene.mean(0).min() for scene in errors.split(self.sizes)]).sum()
        return variety, self._judge(history, history[:, -1:] + moves[:, -1].cumsum(1), True)


class PlainEV2Net:
    """E-V²-Net with the circle, on torch's own Transformer and with its fast path for inference."""

    def __init__(self, model: Any) -> None:
        self.model, core = model, model.core
        self.transformer = torch.nn.Transformer(
            core.channels, 8, 4, 4, 512, batch_first=True
        ).eval()
        copy_transformer(core, self.transformer)

    def __call__(self, history: Tensor, noise: Tensor) -> Tensor:
        model, core = self.model, self.model.core
        dx, dy = (history[:, -1] - history[:, 0]).unbind(1)
        heading = torch.atan2(dy, dx)
        past = rotate(history - history[:, -1:], -heading)
        spectrum = to_spectrum(past, "fft")
        x = model.embedding[:4](spectrum)
        x = _dense(
            model.embedding[5], max_pool2d(x.unsqueeze(3) * x.unsqueeze(2), 2).flatten(2)
        ).tanh()
        x = circle(
            model.circle, x, history, history.new_zeros(len(history), dtype=torch.int64), heading
        )
        source = torch.cat([x, model.noise_encoder(noise)], dim=2)
        tokens = (
            core.embed(core.source_embedding, source),
            core.embed(core.target_embedding, spectrum),
        )
        mask = self.transformer.generate_square_subsequent_mask(spectrum.shape[1])
        state = self.transformer(*tokens, tgt_mask=mask, tgt_is_causal=True)
        styles = _dense(model.style_lin, model.style_weights(source).tanh().mT @ state)
        spectra = model.head[2](_dense(model.head[0], styles).tanh()).unflatten(2, (-1, 4))
        paths = fill_keypoints(from_spectrum(spectra, 3, "fft"), model.steps, -past[:, -2:-1])
        return history[:, None, -1:] + rotate(paths, heading)


def copy_transformer(core: Any, transformer: Any) -> None:
    """Give a `torch.nn.Transformer` the weights of a `TransformerCore`."""
    transformer.encoder.norm = transformer.decoder.norm = None
    layers = [*transformer.encoder.layers, *transformer.decoder.layers]
    for ours, theirs in zip([*core.encoder, *core.decoder], layers, strict=True):
        theirs.linear1.load_state_dict(ours.feed_forward[0].state_dict())
        theirs.linear2.load_state_dict(ours.feed_forward[2].state_dict())
        for number, norm in enumerate(ours.norms, 1):
            getattr(theirs, f"norm{number}").load_state_dict(norm.state_dict())
        for attention, name in [(ours.own, "self_attn"), (ours.cross, "multihead_attn")]:
            if attention is not None:
                query, key_value = attention.query.state_dict(), attention.key_value.state_dict()
                state = {f"in_proj_{key}": torch.cat([query[key], key_value[key]]) for key in query}
                state |= {f"out_proj.{key}": v for key, v in attention.out.state_dict().items()}
                getattr(theirs, name).load_state_dict(state)
