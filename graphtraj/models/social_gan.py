"""Social GAN's generator and discriminator."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import torch
from torch import Tensor
from torch.nn import LSTM, Linear, Module
from torch.nn.functional import linear, pad

from graphtraj import ops
from graphtraj.models.motion import check_history, displacements
from graphtraj.models.social_gan_weights import read_discriminator, read_generator
from graphtraj.nn import SocialGridConv, SocialPoolConv
from graphtraj.nn.fusion import is_hooked
from graphtraj.nn.mlp import relu_mlp

Pooling = Literal["max", "grid"] | None


class _Recurrence(Module):
    """An LSTM over linearly embedded displacements."""

    def __init__(self, embedding: int, channels: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.embedding = Linear(2, embedding)
        self.lstm = LSTM(embedding, channels, layers, dropout=dropout if layers > 1 else 0)

    def forward(self, moves: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        """`moves` is [T, N, 2]. Returns the top layer's outputs, [T, N, H], and the last state."""
        return self.lstm(self.embedding(moves), state)

    def encode(self, path: Tensor) -> Tensor:
        """The last hidden state, [N, H], after `path` [N, T, 2], whose first displacement is 0."""
        moves = pad(displacements(path), (0, 0, 1, 0)).to(self.embedding.weight.dtype)
        if not self.is_fusable():
            return self(moves.transpose(0, 1))[0][-1]
        first = moves.new_zeros(len(moves), self.lstm.hidden_size)
        return ops.lstm(moves, first, *self.folded())[0]

    def is_fusable(self) -> bool:
        """Off the CPU, torch's own LSTM is the faster."""
        plain = self.lstm.num_layers == 1 and not any(map(is_hooked, self.modules()))
        return plain and self.embedding.weight.is_cpu

    def folded(self) -> tuple[Tensor, Tensor, Tensor]:
        """The LSTM's weights for a displacement and for its state, and its bias, with the embedding
        multiplied in."""
        of_input, of_state, one, other = self.lstm.all_weights[0]
        return (
            of_input @ self.embedding.weight,
            of_state,
            linear(self.embedding.bias, of_input, one + other),
        )


def _mlp_options(act: str, batch_norm: bool, dropout: float) -> dict[str, Any]:
    return {"act": act, "norm": "batch_norm" if batch_norm else None, "dropout": dropout}


def _initialise(model: Module) -> None:
    """Kaiming-normal linear weights, as in the authors' training."""
    for name, parameter in model.named_parameters():
        if parameter.dim() == 2 and ".lstm." not in name:
            torch.nn.init.kaiming_normal_(parameter)


class SocialGAN(Module):
    """The generator of `"Social GAN: Socially Acceptable Trajectories with Generative Adversarial
    Networks" <https://arxiv.org/abs/1803.10892>`_. The defaults are those of its released models.

    An LSTM encodes each agent's displacements, and pooling adds its neighbours. An MLP of both,
    with noise appended, starts the decoding LSTM. All samples share the encoding and the pooling.

    Args:
        embedding_channels, encoder_channels, decoder_channels, mlp_channels: Sizes E, H, D and M.
        bottleneck_channels: Size of the pooled features. With grid pooling, it is H.
        noise_channels: Size of the noise, which may be 0 or None.
        noise_type: Gaussian, or uniform on [-1, 1].
        noise_per: Whether each agent draws its own noise, or a scene shares it.
        pooling: `"max"`, `"grid"` or None.
        pool_every_step: Whether the decoder pools again after each of its steps.
        pool_hidden_channels: Hidden size of max pooling.
        grid_side, grid_cells: Of grid pooling, in metres and along a side.
        num_layers: Of both LSTMs. The context starts each of the decoder's layers.
        batch_norm, dropout, act: Of the MLPs. Dropout also goes between LSTM layers.
        horizon: Steps to forecast.
        num_samples: Futures to draw, when no noise is given.
    """

    def __init__(
        self,
        embedding_channels: int = 16,
        encoder_channels: int = 32,
        decoder_channels: int = 32,
        mlp_channels: int = 64,
        bottleneck_channels: int = 8,
        noise_channels: int | None = 8,
        noise_type: Literal["gaussian", "uniform"] = "gaussian",
        noise_per: Literal["agent", "scene"] = "scene",
        pooling: Pooling = "max",
        pool_every_step: bool = False,
        pool_hidden_channels: int = 512,
        grid_side: float = 2.0,
        grid_cells: int = 8,
        num_layers: int = 1,
        batch_norm: bool = False,
        dropout: float = 0.0,
        act: Literal["relu", "leaky_relu"] = "relu",
        horizon: int = 12,
        num_samples: int = 20,
    ) -> None:
        super().__init__()
        for name, value, known in [
            ("noise_type", noise_type, ("gaussian", "uniform")),
            ("noise_per", noise_per, ("agent", "scene")),
            ("pooling", pooling, ("max", "grid", None)),
        ]:
            if value not in known:
                raise ValueError(f"{name} must be one of {known}, not {value!r}")
        self.noise_channels = noise_channels = noise_channels or 0
        if noise_channels >= decoder_channels:
            raise ValueError("the noise is part of the decoder's state, so it must be smaller")
        self.noise_type, self.noise_per = noise_type, noise_per
        self.horizon, self.num_samples = horizon, num_samples
        options = _mlp_options(act, batch_norm, dropout)

        def pooler(channels: int) -> Any:
            if pooling == "grid":
                return SocialGridConv(channels, channels, grid_side, grid_cells, **options)
            sizes = channels, bottleneck_channels, embedding_channels, pool_hidden_channels
            return SocialPoolConv(*sizes, **options)

        self.encoder = _Recurrence(embedding_channels, encoder_channels, num_layers, dropout)
        self.pool = pooler(encoder_channels) if pooling else None
        self.context = None
        if pooling or noise_channels or encoder_channels != decoder_channels:
            read = encoder_channels + (self.pool.out_channels if self.pool else 0)
            self.context = relu_mlp(
                read, mlp_channels, decoder_channels - noise_channels, **options
            )
        self.decoder = _Recurrence(embedding_channels, decoder_channels, num_layers, dropout)
        self.head = Linear(decoder_channels, 2)
        self.step_pool = pooler(decoder_channels) if pooling and pool_every_step else None
        if self.step_pool:
            read = decoder_channels + self.step_pool.out_channels
            self.step_mlp = relu_mlp(read, mlp_channels, decoder_channels, **options)
        self._decoder_is_random = bool(
            self.decoder.lstm.dropout or (self.step_pool and (dropout or batch_norm))
        )
        _initialise(self)

    def forward(
        self, history: Tensor, batch: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        """Positions [N, K, horizon, 2], from `history` [N, T, 2], `batch` and `noise` [N, K, Z]."""
        batch = history.new_zeros(history.shape[:1], dtype=torch.int64) if batch is None else batch
        noise = self.draw_noise(batch) if noise is None else noise
        moves = self.decode(self.encode(history, batch), history, batch, noise)
        return history[:, None, -1:] + moves.cumsum(2)

    def draw_noise(self, batch: Tensor, samples: int | None = None) -> Tensor:
        """[N, samples, Z]."""
        _, owner = batch.unique(return_inverse=True)
        noise = self.head.weight.new_empty(
            len(batch), samples or self.num_samples, self.noise_channels
        )
        noise = noise.normal_() if self.noise_type == "gaussian" else noise.uniform_(-1, 1)
        return noise[owner] if self.noise_per == "scene" else noise

    def encode(self, history: Tensor, batch: Tensor) -> Tensor:
        """The decoder's first state without its noise, [N, D - Z]."""
        check_history(history)
        state = self.encoder.encode(history)
        if self.pool is not None:
            state = torch.cat([state, self.pool(state, history[:, -1], batch=batch)], dim=1)
        return state if self.context is None else self.context(state)

    def decode(self, context: Tensor, history: Tensor, batch: Tensor, noise: Tensor) -> Tensor:
        """Displacements [N, K, horizon, 2], from what `encode` gave and `noise` [N, K, Z]."""
        if noise.dim() != 3 or noise.shape[::2] != (len(batch), self.noise_channels):
            wanted = f"[{len(batch)}, K, {self.noise_channels}]"
            raise ValueError(f"noise must have shape {wanted}, not {list(noise.shape)}")
        samples = noise.shape[1]
        hidden = torch.cat([context.unsqueeze(1).expand(-1, samples, -1), noise], 2).flatten(0, 1)
        move = displacements(history[:, -2:])[:, 0].to(hidden.dtype).repeat_interleave(samples, 0)
        if self.step_pool is None and self.decoder.is_fusable() and not is_hooked(self.head):
            moves = self._decode_at_once(hidden, move)
        else:
            # Each sample of a scene is a scene of its own.
            scenes = batch.unsqueeze(1) * samples + torch.arange(samples, device=batch.device)
            pos = history[:, -1].repeat_interleave(samples, 0)
            moves = self._decode_in_steps(hidden, move, pos, scenes.flatten())
        return moves.unflatten(0, (len(batch), samples))

    @property
    def decodes_repeatably(self) -> bool:
        """Whether `decode` gives the same for a sample each time, whatever goes with it."""
        return not (self.training and self._decoder_is_random)

    def _decode_in_steps(self, hidden: Tensor, move: Tensor, pos: Tensor, batch: Tensor) -> Tensor:
        hidden = hidden.repeat(self.decoder.lstm.num_layers, 1, 1)
        cell, moves = torch.zeros_like(hidden), []
        for remaining in reversed(range(self.horizon)):
            _, (hidden, cell) = self.decoder(move.unsqueeze(0), (hidden, cell))
            moves.append(move := self.head(hidden[-1]))
            if self.step_pool is not None and remaining:
                pos = pos + move
                top = torch.cat([hidden[-1], self.step_pool(hidden[-1], pos, batch=batch)], dim=1)
                hidden = torch.cat([hidden[:-1], self.step_mlp(top).unsqueeze(0)])
        return torch.stack(moves, dim=1)

    def _decode_at_once(self, hidden: Tensor, move: Tensor) -> Tensor:
        """The same in one LSTM call. The displacement that is fed back is linear in the hidden
        state, so it folds into the recurrent weights. Only the first step needs a correction."""
        (of_move, of_state, bias), head = self.decoder.folded(), self.head
        weights = of_move, of_state + of_move @ head.weight, linear(head.bias, of_move, bias)
        correction = pad((move - head(hidden)).unsqueeze(1), (0, 0, 0, self.horizon - 1))
        return ops.lstm(correction, hidden, *weights, head.weight)[1] + head.bias

    @classmethod
    def from_original(cls, state_dict: Mapping[str, Tensor], **settings: Any) -> Self:
        """The model that holds the authors' weights, with every size read from their shapes.

        `settings` are the arguments that weights do not show, such as `noise_per` and `grid_side`.
        """
        sizes, weights = read_generator(state_dict)
        model = cls(**(sizes | settings))
        model.load_state_dict(weights)
        return model


class SocialGANDiscriminator(Module):
    """Social GAN's discriminator: an LSTM over a whole path, and an MLP that gives its logit.

    Args:
        embedding_channels, encoder_channels, mlp_channels: Sizes E, H and M.
        kind: A `"global"` one pools over the scene, at the first positions, before the MLP.
        pool_hidden_channels, num_layers, batch_norm, dropout, act: As in `SocialGAN`.
    """

    def __init__(
        self,
        embedding_channels: int = 16,
        encoder_channels: int = 48,
        mlp_channels: int = 64,
        kind: Literal["local", "global"] = "global",
        pool_hidden_channels: int = 512,
        num_layers: int = 1,
        batch_norm: bool = False,
        dropout: float = 0.0,
        act: Literal["relu", "leaky_relu"] = "relu",
    ) -> None:
        super().__init__()
        if kind not in ("local", "global"):
            raise ValueError(f"kind must be 'local' or 'global', not {kind!r}")
        options = _mlp_options(act, batch_norm, dropout)
        self.encoder = _Recurrence(embedding_channels, encoder_channels, num_layers, dropout)
        sizes = encoder_channels, encoder_channels, embedding_channels, pool_hidden_channels
        self.pool = SocialPoolConv(*sizes, **options) if kind == "global" else None
        self.classifier = relu_mlp(encoder_channels, mlp_channels, 1, plain_last=True, **options)
        _initialise(self)

    def forward(self, path: Tensor, batch: Tensor | None = None) -> Tensor:
        """Logits [N] that each `path` [N, T, 2] is real, given the scenes [N]."""
        check_history(path, "path")
        state = self.encoder.encode(path)
        if self.pool is not None:
            # A path that begins with NaN is taken back at its first known velocity.
            start = (path[:, -1] - displacements(path).sum(1)).where(path[:, 0].isnan(), path[:, 0])
            state = self.pool(state, start, batch=batch)
        return self.classifier(state).squeeze(1)

    @classmethod
    def from_original(cls, state_dict: Mapping[str, Tensor], **settings: Any) -> Self:
        """As `SocialGAN.from_original`. The authors' ReLU after the logit is left out."""
        sizes, weights = read_discriminator(state_dict)
        model = cls(**(sizes | settings))
        model.load_state_dict(weights)
        return model
