"""PredRNN and its relatives: one loop over steps, with different cells and different links."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.functional import normalize
from torch.utils.checkpoint import checkpoint

from graphtraj.graphs import MemoryFlow
from graphtraj.graphs.grid import refuse_smaller_stencil
from graphtraj.models.patches import from_patches, to_patches
from graphtraj.models.predrnn_weights import read_predrnn
from graphtraj.nn import (
    CausalLSTMCell,
    ConvLSTMCell,
    GradientHighway,
    GridConv,
    RecurrentStack,
    STLSTMCell,
)
from graphtraj.nn.recurrent_stack import State
from graphtraj.ops import backends

# Each kind of cell, and the flow that it was published with.
_CELLS: dict[str, tuple[Any, str]] = {
    "official": (STLSTMCell, "zigzag"),
    "compact": (partial(STLSTMCell, form="compact"), "zigzag"),
    "convlstm": (partial(ConvLSTMCell, form="compact"), "stacked"),
    "causal": (CausalLSTMCell, "highway"),
}


class Rollout(NamedTuple):
    """What `PredRNN.rollout` returns. Frames are laid out as its input was."""

    forecast: Tensor
    """The `horizon` frames after the context."""
    context: Tensor
    """The predictions of the context's frames 1 to T - 1, each from those before it."""
    state: State
    """After the last frame of the context: give it to the call that has the frames after that."""
    decoupling: Tensor | None
    """PredRNN-V2's loss, which its authors weight by 0.1."""


class PredRNN(Module):
    r"""`"PredRNN" <https://arxiv.org/abs/2103.09504>`_, PredRNN++, PredRNN-V2 or ConvLSTM.

    Patches of a frame are the nodes of a `GridGraph`. In each step a `RecurrentStack` reads one
    frame, and a linear head turns its top H into the next.

    Args:
        in_channels: Of a pixel.
        hidden_channels: Of each layer.
        kernel_size: Of all layers, or of each.
        patch_size: Pixels to the side of a node.
        cell: `"official"` or `"compact"` for `STLSTMCell`, `"convlstm"`, or PredRNN++'s
            `"causal"`.
        flow: A `MemoryFlow` or its kind, by default the one that goes with the cell. Where a layer
            has the state Z, it is a `GradientHighway` as wide as the one below.
        memory_channels: Of M, in all layers. By default the first layer's width. ConvLSTM has none.
        decoder: Whether a second stack forecasts, from the first one's states and the last frame.
        decoupling: Whether `rollout` gives PredRNN-V2's loss.
        layer_norm: The number of nodes, if each convolution is to be normalised over them.
        checkpointing: Whether the backward pass computes each step again, in place of storing it.

    Shapes:
        - **input:** frames :math:`(B, T, C, H, W)`; or, with `edge_index` and `edge_type` as for
          `GridConv`, nodes :math:`(B, T, N, C \cdot \mathrm{patch\_size}^2)`
        - **output:** the same, with `horizon` in place of :math:`T`
    """

    def __init__(
        self,
        in_channels: int = 1,
        hidden_channels: Sequence[int] = (128, 128, 128, 128),
        kernel_size: int | Sequence[int] = 5,
        patch_size: int = 4,
        cell: str = "official",
        flow: MemoryFlow | str | None = None,
        memory_channels: int | None = None,
        decoder: bool = False,
        decoupling: bool = False,
        layer_norm: int | None = None,
        checkpointing: bool = False,
    ) -> None:
        super().__init__()
        if cell not in _CELLS:
            raise ValueError(f"cell must be one of {', '.join(_CELLS)}, not {cell!r}")
        widths, (build, kind) = list(hidden_channels), _CELLS[cell]
        sizes = [kernel_size] * len(widths) if isinstance(kernel_size, int) else list(kernel_size)
        if len(sizes) != len(widths) or min(widths, default=0) < 1:
            raise ValueError("each layer needs a width above 0, and one kernel size")
        memory = memory_channels or widths[0]
        if decoupling and (cell not in ("official", "compact") or {*widths} != {memory}):
            raise ValueError("decoupling needs official or compact cells, all as wide as M")
        if cell != "convlstm":
            build = partial(build, memory_channels=memory)

        self.in_channels, self.patch_size = in_channels, patch_size
        self.flow = flow if isinstance(flow, MemoryFlow) else MemoryFlow(len(widths), flow or kind)
        if decoupling and any(link.state == "z" for link in self.flow.links):
            raise ValueError("decoupling needs a flow without a highway")
        self.checkpointing, channels = checkpointing, in_channels * patch_size**2

        def stack() -> RecurrentStack:
            layers = zip([channels, *widths], widths, sizes, strict=False)
            cells = [build(*layer, layer_norm=layer_norm) for layer in layers]
            for at in sorted({link.source for link in self.flow.links if link.state == "z"}):
                width, size = cells[at - 1].hidden_channels, cells[at - 1].kernel_size
                cells.insert(at, GradientHighway(width, width, size, layer_norm))
            return RecurrentStack(cells, self.flow)

        self.encoder, self.decoder = stack(), stack() if decoder else None
        self.head = GridConv(widths[-1], channels, 1, bias=cell in ("compact", "convlstm"))
        self.adapter = GridConv(memory, memory, 1, bias=False) if decoupling else None

    @classmethod
    def from_original(cls, state_dict: Mapping[str, Tensor], **settings: Any) -> Self:
        """The model in a state dict of the authors' PredRNN or PredRNN-V2, or in a checkpoint that
        has one as `net_param`. Sizes are read from the shapes, all but `patch_size`."""
        sizes, weights = read_predrnn(state_dict, settings.get("patch_size", 4))
        model = cls(**sizes | settings)
        model.load_state_dict(weights)
        return model

    def reset_parameters(self) -> None:
        part: Any
        for part in self.children():
            part.reset_parameters()

    def forward(
        self,
        frames: Tensor,
        horizon: int,
        edge_index: Tensor | None = None,
        edge_type: Tensor | None = None,
    ) -> Tensor:
        """Forecast from `frames` alone, by feeding each prediction back."""
        return self.rollout(frames, horizon, edge_index, edge_type).forecast

    def rollout(
        self,
        frames: Tensor,
        horizon: int,
        edge_index: Tensor | None = None,
        edge_type: Tensor | None = None,
        *,
        future: Tensor | None = None,
        reads_truth: Tensor | None = None,
        state: State | None = None,
    ) -> Rollout:
        """As `forward`, with all that training and streaming need.

        Args:
            future: The true frames after the context, at least `horizon - 1`. They are fed in
                place of the predictions: teacher forcing.
            reads_truth: Which steps read the true frame all the same, [B, T + horizon - 1], as
                from `scheduled_sampling`. The first always does.
            state: From an earlier call, whose frames these continue.
        """
        context = self._check(frames, horizon, edge_index is None, future, reads_truth)
        truth = frames if future is None else torch.cat([frames, future], dim=1)
        graph: Any = edge_index, edge_type
        if edge_index is None:
            truth, grid = to_patches(truth, self.patch_size)
            graph = grid, None
        elif edge_type is not None and not torch.compiler.is_compiling():
            refuse_smaller_stencil(edge_index, edge_type, self.encoder.kernel_size)

        predictions: list[Tensor] = []
        losses: list[Tensor] = []
        state, known = state or {}, truth.unbind(1)
        for step in range(context + max(horizon - 1, 0)):
            x = known[step] if step < len(known) else predictions[-1]
            if reads_truth is not None and 0 < step < len(known):
                x = x.where(reads_truth[:, step, None, None].to(x.device), predictions[-1])
            if step < context:
                prediction, state, loss = self._run(self.encoder, x, graph, state)
                observed, losses = state, losses + loss
            # A decoder starts by reading the last frame of the context once more.
            if step >= context or (step == context - 1 and self.decoder is not None):
                prediction, state, loss = self._run(self.decoder or self.encoder, x, graph, state)
                losses = losses + loss
            predictions.append(prediction)

        out = torch.stack(predictions, dim=1)
        if edge_index is None:
            out = from_patches(out, self.patch_size, *frames.shape[3:])
        decoupling = torch.stack(losses).mean() if losses else None
        forecast = out[:, context - 1 : context - 1 + horizon]
        return Rollout(forecast, out[:, : context - 1], observed, decoupling)

    def _check(
        self,
        frames: Tensor,
        horizon: int,
        is_grid: bool,
        future: Tensor | None,
        reads_truth: Tensor | None,
    ) -> int:
        """The length of the context."""
        shape = f"[B, T, {self.in_channels}, H, W]" if is_grid else "[B, T, N, C]"
        if frames.dim() != 4 + is_grid or (is_grid and frames.shape[2] != self.in_channels):
            raise ValueError(f"frames must have shape {shape}, not {list(frames.shape)}")
        if frames.shape[1] < 1 or horizon < 0:
            raise ValueError("there must be at least one frame, and a horizon from 0 on")
        if future is not None and future.shape[1] < horizon - 1:
            raise ValueError(f"future needs {horizon - 1} frames, but has {future.shape[1]}")
        steps = [len(frames), frames.shape[1] + max(horizon - 1, 0)]
        if reads_truth is not None and list(reads_truth.shape) != steps:
            raise ValueError(f"reads_truth must have shape {steps}, not {list(reads_truth.shape)}")
        return frames.shape[1]

    def _run(self, *arguments: Any) -> tuple[Tensor, State, list[Tensor]]:
        if self.checkpointing and torch.is_grad_enabled():
            # On a GPU the step is repeated in another thread, which has its own backend.
            step = backends.backend(backends.choice.name)(self._step)
            return checkpoint(step, *arguments, use_reentrant=False)
        return self._step(*arguments)

    def _step(
        self, stack: RecurrentStack, x: Tensor, graph: Any, state: State
    ) -> tuple[Tensor, State, list[Tensor]]:
        """The next frame and state, and each layer's |cos| between what it adds to C and to M."""
        h, state, increments = stack(x, *graph, state, increments=self.adapter is not None)
        losses = []
        if self.adapter is not None:
            for pair in increments:
                to_c, to_m = (normalize(self.adapter(added, *graph), dim=-2) for added in pair)
                losses.append((to_c * to_m).sum(-2).abs().mean())
        return self.head(h, *graph), state, losses
