"""PyG datasets whose graphs are windows of a recording."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch_geometric.data import Data, Dataset, InMemoryDataset

from graphtraj.forecasting import ethucy
from graphtraj.forecasting.io import read_trajectories
from graphtraj.forecasting.records import HORIZON, Trajectories
from graphtraj.forecasting.windows import Protocol, Windows
from graphtraj.runtime.errors import InputError

Transform = Callable[[Data], Data] | None


class TrajectoryWindows(Dataset):
    """The windows of any recordings, 8 steps of 0.4 s in and 12 out, each cut when it is asked for.

    A graph has a node for each agent and no edges, which `SceneGraph` can add. Positions are
    float32, and relative to `origin` [1, 2], which is 0 within 500 m of the coordinates' own.

    - `history` [N, 8, 2], NaN before an agent appeared, and `pos` [N, 2], its last step.
    - `scored` [N]: whether the agent is present in all 20 steps.
    - `future` [N, 12, 2], NaN for the others.

    Args:
        source: Files for `read_trajectories`, or what it returned.
        protocol: `"social-gan"` keeps only the scored agents, and windows with two or more.
        transform: Applied to each graph.
        fps, dt: As in `read_trajectories`.
    """

    def __init__(
        self,
        source: str | Path | Trajectories | Sequence[str | Path | Trajectories],
        protocol: Protocol = "standard",
        transform: Transform = None,
        fps: float | None = None,
        dt: float | None = None,
    ) -> None:
        super().__init__(None, transform)
        sources = [source] if isinstance(source, (str, Path, Trajectories)) else source
        recordings = [
            s if isinstance(s, Trajectories) else read_trajectories(s, fps, dt) for s in sources
        ]
        self.windows = Windows(recordings, protocol)

    def len(self) -> int:
        return len(self.windows)

    def get(self, idx: int) -> Data:
        history, _, targets, known = self.windows[np.array([idx])]
        future, scored = np.full((len(history), HORIZON, 2), np.nan), np.zeros(len(history), bool)
        future[targets], scored[targets] = known, True
        origin = history[:1, -1].round(-3)
        past = torch.from_numpy(history - origin).float()
        return Data(
            history=past,
            pos=past[:, -1].clone(),
            future=torch.from_numpy(future - origin).float(),
            scored=torch.from_numpy(scored),
            origin=torch.from_numpy(origin),
            num_nodes=len(history),
        )


class ETHUCY(InMemoryDataset):
    """One split of the leave-one-out benchmark, with graphs as in `TrajectoryWindows`.

    Args:
        root: Its folder `raw` holds the files, which are downloaded if they are missing.
        scene: The one that is left out: `"eth"`, `"hotel"`, `"univ"`, `"zara1"` or `"zara2"`.
        split: `"test"` is that scene. `"train"` and `"val"` come from the other files.
        protocol: As in `TrajectoryWindows`.
        transform, pre_transform, pre_filter, force_reload: As in any PyG dataset.
        url: Where the files are.
    """

    def __init__(
        self,
        root: str | Path,
        scene: str,
        split: Literal["train", "val", "test"] = "train",
        protocol: Protocol = "standard",
        transform: Transform = None,
        pre_transform: Transform = None,
        pre_filter: Callable[[Data], bool] | None = None,
        force_reload: bool = False,
        url: str = ethucy.URL,
    ) -> None:
        if scene not in ethucy.SCENES or split not in ("train", "val", "test"):
            raise InputError(
                f"the scene must be one of {', '.join(ethucy.SCENES)} and the split train, val or "
                f"test, not {scene!r} and {split!r}"
            )
        self.scene, self.split, self.protocol, self.url = scene, split, protocol, url
        super().__init__(str(root), transform, pre_transform, pre_filter, force_reload=force_reload)
        self.load(self.processed_paths[0])

    @property
    def raw_file_names(self) -> list[str]:
        return list(ethucy.FILES)

    @property
    def processed_dir(self) -> str:
        return str(Path(self.root, "processed", f"{self.scene}-{self.split}-{self.protocol}"))

    @property
    def processed_file_names(self) -> str:
        return "windows.pt"

    def download(self) -> None:
        ethucy.download(self.raw_dir, self.url)

    def process(self) -> None:
        self.download()  # which also checks the files that were there
        others, chosen = ethucy.leave_out(list(map(read_trajectories, self.raw_paths)), self.scene)
        if self.split != "test":
            parts = map(Trajectories.cut, others, ethucy.validation_starts(others), strict=True)
            chosen = [late if self.split == "val" else early for early, late in parts]
        windows = TrajectoryWindows(chosen, self.protocol)
        graphs = [g for g in windows if self.pre_filter is None or self.pre_filter(g)]
        self.save(list(map(self.pre_transform or (lambda g: g), graphs)), self.processed_paths[0])
