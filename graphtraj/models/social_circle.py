"""The four backbones of SocialCircle, each with or without the circle."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import Linear, Module, ReLU, Sequential, Tanh
from torch.nn.functional import pad

from graphtraj.graphs import scene_edges
from graphtraj.models.context_map import CELLS, social_map, turned_context
from graphtraj.models.keypoints import fill_keypoints
from graphtraj.models.motion import check_history, displacements, heading_of, rotate
from graphtraj.models.second_stage import SecondStage
from graphtraj.models.spectra import Spectrum, from_spectrum, spectrum_rows, to_spectrum
from graphtraj.models.transformer_core import TransformerCore
from graphtraj.nn import SocialCircleConv
from graphtraj.nn.linear import WideLinear

_NOISE = 16


class Observation(NamedTuple):
    """M targets in their own frames: world = origin + scale * rotate(local, heading)."""

    past: Tensor  # [M, T, 2], ending at 0
    origin: Tensor  # [M, 2]
    heading: Tensor  # [M]
    scale: Tensor  # [M]
    components: Tensor | None  # [M, sectors, 3]
    map: Tensor | None  # [M, 400]

    def of(self, targets: slice) -> Observation:
        return Observation._make(None if field is None else field[targets] for field in self)

    def to_world(self, paths: Tensor) -> Tensor:
        """[M, K, steps, 2]."""
        moved = rotate(paths.to(self.heading.dtype), self.heading) * self.scale.view(-1, 1, 1, 1)
        return self.origin.view(-1, 1, 1, 2) + moved

    def to_local(self, future: Tensor) -> Tensor:
        """[M, steps, 2]."""
        return rotate(future - self.origin.unsqueeze(1), -self.heading) / self.scale.view(-1, 1, 1)


class SocialCircleBackbone(Module):
    """What the backbones of `"SocialCircle" <https://arxiv.org/abs/2310.05370>`_ share.

    With f the embedded trajectory, fused with the circle if there is one, u = [f, side features]
    goes into the encoder, and the trajectory or its spectrum into the decoder, which gives H. The
    K styles are S = W (tanh(V u)ᵀ H), and a head turns them into keypoints.

    Args:
        circle: Whether to use `SocialCircleConv`, or its options.
        styles: K.
        keypoints: Their steps, from 0. The last ends the forecast.
        observed: Steps in a history.
        rotation: `"heading"` turns each target so that its net displacement points along x.
            `"original"` is the authors' arctangent, which leaves it pointing either way.
        least_scale: Divide by the length of that displacement, or by this if it is more. Some of
            the authors' runs have 0.05.
        use_map: Whether a local map joins the side features. MSN always has one.
        second_stage: Whether a second network fills the path between the keypoints.
        nearest: Keep only so many neighbours in a larger scene, and drop the target itself from its
            circle there. The authors' code has 15.
        drop_broken: Leave agents with a hole in their history out of the circles, as it does too.
        **core: Arguments of `TransformerCore`, such as `num_layers` and `dropout`.
    """

    spectrum: Spectrum | None = None
    from_first_point = False  # whether the origin is the first observed point, not the last
    has_noise = True

    def __init__(
        self,
        circle: bool | Mapping[str, Any] = True,
        styles: int = 20,
        keypoints: Sequence[int] = (4, 8, 11),
        observed: int = 8,
        rotation: Literal["heading", "original"] | None = "heading",
        least_scale: float | None = None,
        use_map: bool = False,
        second_stage: bool = False,
        nearest: int | None = None,
        drop_broken: bool = False,
        **core: Any,
    ) -> None:
        super().__init__()
        if rotation not in ("heading", "original", None):
            raise ValueError(f"rotation must be 'heading', 'original' or None, not {rotation!r}")
        if not keypoints or list(keypoints) != sorted(set(keypoints)) or keypoints[0] < 0:
            raise ValueError(f"keypoints must be rising steps from 0 on, not {keypoints}")
        if self.spectrum == "haar" and (observed % 2 or keypoints[-1] % 2 == 0):
            raise ValueError("the Haar transform needs an even number of steps, in and out")
        self.steps, self.observed = list(keypoints), observed
        self.rotation, self.least_scale = rotation, least_scale
        self.nearest, self.drop_broken = nearest, drop_broken
        self.tokens = spectrum_rows(observed, self.spectrum) if self.spectrum else observed

        self.core = TransformerCore(core.get("channels", 128), 4 if self.spectrum else 2, **core)
        width, half = self.core.channels, self.core.channels // 2
        self.embedding, self.head = self._embedding(half), self._head(width)
        self.circle = None
        if circle is not False:
            options: Any = {"sectors": min(8, self.tokens), "hidden_channels": half}
            self.circle = SocialCircleConv(
                half, half, **options | ({} if circle is True else dict(circle))
            )
        self.noise_encoder = Sequential(Linear(_NOISE, half), Tanh()) if self.has_noise else None
        if self.noise_encoder is not None:  # which would at first drown the trajectory
            torch.nn.init.normal_(self.noise_encoder[0].weight, std=0.02)  # type: ignore[arg-type]
        self.map_encoder = None
        if use_map or not self.has_noise:
            self.map_encoder = Sequential(Linear(CELLS**2, self.tokens * half), Tanh())
        self.style_weights, self.style_lin = Linear(width, styles), WideLinear(width, width)
        self.second_stage = None
        if second_stage:
            self.second_stage = SecondStage(self.steps, observed, self.spectrum, **core)

    def _embedding(self, channels: int) -> Module:
        raise NotImplementedError

    def _head(self, channels: int) -> Module:
        raise NotImplementedError

    def _read_keypoints(self, styles: Tensor) -> Tensor:
        """The head's output in full precision, [M, K, F], as keypoints, [M, K, P, 2]."""
        raise NotImplementedError

    def forward(
        self,
        history: Tensor,
        batch: Tensor | None = None,
        targets: Tensor | None = None,
        context: Tensor | None = None,
        noise: Tensor | None = None,
    ) -> Tensor:
        """Futures [M, K, 12, 2].

        Args:
            history: Positions in metres, [N, T, 2]. They may begin with NaN.
            batch: Scenes, [N].
            targets: The agents to forecast, [M]. By default all. The others are only neighbours.
            context: For a model with a map: the 10 m around each target, [M, 100, 100], indexed
                [y, x], such as where people can walk. It is added to the map of the neighbours.
            noise: [M, T, 16]. By default it is drawn.
        """
        return self.futures(self.observe(history, batch, targets, context), noise)

    def futures(self, seen: Observation, noise: Tensor | None = None) -> Tensor:
        """The rest of `forward`, after `observe`."""
        return seen.to_world(self.fill(seen, self.keypoints(seen, noise)))

    def observe(
        self,
        history: Tensor,
        batch: Tensor | None = None,
        targets: Tensor | None = None,
        context: Tensor | None = None,
    ) -> Observation:
        """All that the network reads of its inputs."""
        check_history(history, steps=self.observed)
        everyone = torch.arange(len(history), device=history.device)
        targets = everyone if targets is None else targets
        moves = displacements(history)
        net = moves.sum(1)
        heading, scale = torch.zeros_like(net[:, 0]), torch.ones_like(net[:, 0])
        if self.rotation == "heading":
            heading = heading_of(net)
        elif self.rotation == "original":
            heading = torch.atan((net[:, 1] + 0.01) / (net[:, 0] + 0.01)).nan_to_num().detach()
        if self.least_scale:
            scale = net.norm(dim=1).clamp(min=self.least_scale)

        components = local_map = None
        dtype, size = self.style_weights.weight.dtype, scale[targets].view(-1, 1, 1)
        if self.circle is not None:
            edge_index = self._circle_edges(history, batch)
            found = self.circle.components(history, edge_index, batch, heading)[targets]
            lengths = torch.tensor(
                [not self.circle.relative_speed, True, False, False], device=size.device
            )
            components = (found / size.where(lengths[: found.shape[2]], 1)).to(dtype)
        if self.map_encoder is not None:
            local_map = social_map(history, batch, targets, heading[targets])
            if context is not None:
                local_map = local_map + turned_context(context, heading[targets])
            local_map = local_map.flatten(1).to(dtype)
        elif context is not None:
            raise ValueError("this model has no map; build it with use_map=True")
        past = pad(moves[targets].cumsum(1), (0, 0, 1, 0)) - net[targets].unsqueeze(1)
        past = (rotate(past, -heading[targets]) / size).to(dtype)
        frame = history[targets, -1], heading[targets], scale[targets]
        return Observation(past, *frame, components, local_map)

    def _circle_edges(self, history: Tensor, batch: Tensor | None) -> Tensor | None:
        if self.nearest is None and not self.drop_broken:
            return None
        source, target = edge_index = scene_edges(history[:, -1], batch, k=self.nearest)
        keep = torch.ones_like(source, dtype=torch.bool)
        if self.nearest is not None:
            scene = torch.zeros_like(history[:, 0, 0]) if batch is None else batch
            _, number, sizes = scene.unique(return_inverse=True, return_counts=True)
            keep = (source != target) | (sizes[number[target]] <= self.nearest + 1)
        if self.drop_broken:
            known = ~history[:, :, 0].isnan()
            keep &= (known[:, 1:] >= known[:, :-1]).all(1)[source]
        return edge_index[:, keep]

    def keypoints(self, seen: Observation, noise: Tensor | None = None) -> Tensor:
        """[M, K, P, 2], in the targets' frames."""
        origin = seen.past[:, :1] * self.from_first_point
        tokens = seen.past - origin
        tokens = to_spectrum(tokens, self.spectrum) if self.spectrum else tokens
        features = self.embedding(tokens)
        if self.circle is not None and seen.components is not None:
            features = self.circle.join(features, seen.components)
        side = torch.zeros_like(features)
        if self.noise_encoder is not None:
            noise = (
                tokens.new_empty(*tokens.shape[:2], _NOISE).normal_() if noise is None else noise
            )
            side = side + self.noise_encoder(noise)
        if self.map_encoder is not None:
            side = side + self.map_encoder(seen.map).view_as(side)
        source = torch.cat([features, side], dim=2)
        styles = self.style_lin(self.style_weights(source).tanh().mT @ self.core(source, tokens))
        with torch.autocast(tokens.device.type, enabled=False):  # bfloat16 would lose centimetres
            return self._read_keypoints(self.head(styles.to(tokens.dtype))) + origin.unsqueeze(1)

    def fill(self, seen: Observation, keypoints: Tensor) -> Tensor:
        """The paths [M, K, 12, 2] through `keypoints`, in the targets' frames."""
        if self.second_stage is not None:
            return self.second_stage(seen.past, keypoints, seen.map)
        return fill_keypoints(keypoints, self.steps, seen.past[:, -1:] - seen.past[:, -2:-1])


class TrajectoryTransformer(SocialCircleBackbone):
    """The plain Transformer. Its style rows are the steps of a single forecast, so K is 1."""

    from_first_point = True

    def __init__(
        self, circle: bool | Mapping[str, Any] = True, horizon: int = 12, **options: Any
    ) -> None:
        super().__init__(circle, horizon, range(horizon), **options)

    def _embedding(self, channels: int) -> Module:
        return Sequential(Linear(2, channels), ReLU())

    def _head(self, channels: int) -> Module:
        return Sequential(WideLinear(channels, 2 * channels), Tanh(), Linear(2 * channels, 2))

    def _read_keypoints(self, styles: Tensor) -> Tensor:
        return styles.unsqueeze(1)


class MSN(SocialCircleBackbone):
    """The Multi-Style Network: K endpoints, with a local map in place of noise."""

    from_first_point, has_noise = True, False

    def __init__(
        self,
        circle: bool | Mapping[str, Any] = True,
        styles: int = 20,
        horizon: int = 12,
        **options: Any,
    ) -> None:
        super().__init__(circle, styles, [horizon - 1], **options)

    def _embedding(self, channels: int) -> Module:
        return Sequential(Linear(2, channels), Tanh())

    def _head(self, channels: int) -> Module:
        return Sequential(Tanh(), Linear(channels, 2))

    def _read_keypoints(self, styles: Tensor) -> Tensor:
        return styles.unsqueeze(2)


class V2Net(SocialCircleBackbone):
    """V²-Net: reads the spectrum of a trajectory, and writes that of its keypoints.

    `spectrum` is `"fft"` or `"haar"`. Haar has half as many rows, and so half as many sectors.
    """

    spectrum: Spectrum

    def __init__(
        self, circle: bool | Mapping[str, Any] = True, spectrum: Spectrum = "fft", **options: Any
    ) -> None:
        self.spectrum = spectrum
        super().__init__(circle, **options)

    def _embedding(self, channels: int) -> Module:
        return Sequential(Linear(4, channels), ReLU(), Linear(channels, channels), Tanh())

    def _head(self, channels: int) -> Module:
        rows = spectrum_rows(len(self.steps), self.spectrum)
        return Sequential(WideLinear(channels, channels), Tanh(), Linear(channels, 4 * rows))

    def _read_keypoints(self, styles: Tensor) -> Tensor:
        return from_spectrum(styles.unflatten(2, (-1, 4)), len(self.steps), self.spectrum)


class _PooledOuterProduct(Module):
    """The 2×2 max-pool of x xᵀ, flattened, for x ≥ 0. The largest product is that of the largest
    factors, so x is pooled first, and three quarters of the products are never formed."""

    def forward(self, x: Tensor) -> Tensor:
        pooled = torch.maximum(x[..., ::2], x[..., 1::2])
        return (pooled.unsqueeze(-1) * pooled.unsqueeze(-2)).flatten(-2)


class EV2Net(V2Net):
    """E-V²-Net: V²-Net with a bilinear embedding, in which all channels of a frequency meet."""

    def _embedding(self, channels: int) -> Module:
        layers = Linear(4, channels), ReLU(), Linear(channels, channels), ReLU()
        return Sequential(
            *layers, _PooledOuterProduct(), WideLinear((channels // 2) ** 2, channels), Tanh()
        )
