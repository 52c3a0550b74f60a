"""The encoder-decoder Transformer that all of SocialCircle's backbones share."""

import math

import torch
from torch import Tensor
from torch.nn import Dropout, LayerNorm, Linear, Module, ModuleList, ReLU, Sequential
from torch.nn.functional import scaled_dot_product_attention

from graphtraj.nn.linear import WideLinear
from graphtraj.ops.checks import accumulating_type


def sinusoids(steps: int, channels: int, like: Tensor) -> Tensor:
    """Positional encodings, [steps, channels]: sines in the even channels, cosines in the odd."""
    rate = 10_000 ** -(torch.arange(0, channels, 2, device=like.device) / channels)
    angle = torch.arange(steps, device=like.device).unsqueeze(1) * rate
    return torch.stack([angle.sin(), angle.cos()], dim=2).flatten(1).to(like.dtype)


class _Attention(Module):
    """Multi-head attention. Unlike torch's own module, it attends in float32 under autocast, which
    for a few tokens on the CPU is three times as fast as bfloat16."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = WideLinear(channels, channels)
        self.key_value = WideLinear(channels, 2 * channels)
        self.out = WideLinear(channels, channels)

    def forward(self, x: Tensor, memory: Tensor, causal: bool = False) -> Tensor:
        projected = self.query(x), *self.key_value(memory).chunk(2, dim=2)
        dtype = accumulating_type(projected[0].dtype)
        heads = (
            part.to(dtype).unflatten(2, (self.heads, -1)).transpose(1, 2) for part in projected
        )
        with torch.autocast(x.device.type, enabled=False):
            mixed = scaled_dot_product_attention(*heads, is_causal=causal)  # type: ignore[misc]
        return self.out(mixed.transpose(1, 2).flatten(2).to(projected[0].dtype))


class _Layer(Module):
    def __init__(
        self, channels: int, heads: int, hidden: int, dropout: float, is_decoder: bool
    ) -> None:
        super().__init__()
        self.own = _Attention(channels, heads)
        self.cross = _Attention(channels, heads) if is_decoder else None
        self.feed_forward = Sequential(
            WideLinear(channels, hidden), ReLU(), WideLinear(hidden, channels)
        )
        self.norms = ModuleList(LayerNorm(channels) for _ in range(2 + is_decoder))
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, memory: Tensor | None = None) -> Tensor:
        x = self.norms[0](x + self.dropout(self.own(x, x, causal=self.cross is not None)))
        if self.cross is not None:
            x = self.norms[1](x + self.dropout(self.cross(x, memory)))
        return self.norms[-1](x + self.dropout(self.feed_forward(x)))


class TransformerCore(Module):
    """A post-norm Transformer. Each side embeds by a linear layer, tanh and a factor of √channels,
    and adds sinusoidal positions. The decoder is causally masked, and runs in one pass.

    Args:
        source_channels, target_channels: Sizes of the encoder's and the decoder's inputs.
        channels, num_layers, heads, feed_forward_channels, dropout: The Transformer's own.
    """

    def __init__(
        self,
        source_channels: int,
        target_channels: int,
        channels: int = 128,
        num_layers: int = 4,
        heads: int = 8,
        feed_forward_channels: int = 512,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        if min(channels, heads) < 1 or channels % heads:
            raise ValueError(f"{channels} channels cannot be shared among {heads} heads")
        self.channels, self.dropout = channels, Dropout(dropout)
        self.source_embedding = Linear(source_channels, channels)
        self.target_embedding = Linear(target_channels, channels)
        sizes = channels, heads, feed_forward_channels, dropout
        self.encoder = ModuleList(_Layer(*sizes, is_decoder=False) for _ in range(num_layers))
        self.decoder = ModuleList(_Layer(*sizes, is_decoder=True) for _ in range(num_layers))
        # Undoing the factor at first keeps the first layers' attention from saturating.
        with torch.no_grad():
            for embedding in (self.source_embedding, self.target_embedding):
                for parameter in embedding.parameters():
                    parameter.mul_(2 / math.sqrt(channels))

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        """[N, S, source_channels] and [N, T, target_channels] to [N, T, channels]."""
        memory = self.embed(self.source_embedding, source)
        for layer in self.encoder:
            memory = layer(memory)
        state = self.embed(self.target_embedding, target)
        for layer in self.decoder:
            state = layer(state, memory)
        return state

    def embed(self, embedding: Linear, tokens: Tensor) -> Tensor:
        embedded = embedding(tokens).tanh() * math.sqrt(self.channels)
        return self.dropout(embedded + sinusoids(tokens.shape[1], self.channels, embedded))
