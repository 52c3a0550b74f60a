"""What the three pipelines share: a network that is loaded from a model file, and saved to one."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Self

from torch.nn import Module

from graphtraj.runtime.arrays import as_path
from graphtraj.runtime.devices import Device, as_device
from graphtraj.runtime.model_files import load_model, restore, save_model


class Pipeline:
    """A trained network of one task.

    Args:
        settings: A dataclass that says which model `network` is, and can `build` it.
        network: With its weights.
    """

    task: ClassVar[str]
    shipped: ClassVar[Mapping[str | None, Path]]
    """The files of the shipped weights by name, with the default under None."""
    settings_type: ClassVar[type]

    def __init__(self, settings: Any, network: Module) -> None:
        self.settings = settings
        self.network: Any = network.eval()

    @classmethod
    def weights_path(cls, model: str | Path | None) -> Path:
        """The file that `load` reads."""
        name = None if model is None else str(model)
        return cls.shipped[name] if name in cls.shipped else as_path(model, "the model")

    @classmethod
    def load(cls, path: str | Path | None = None, device: Device = "cpu") -> Self:
        """The shipped weights, or those in a model file. No code in any file is run."""
        device, pipeline = as_device(device), cls._read(cls.weights_path(path))
        pipeline.network.to(device)
        return pipeline

    @classmethod
    def _read(cls, path: Path) -> Self:
        stored, weights = load_model(path, cls.task)
        network = restore(path, lambda: cls.settings_type(**stored).build(), weights)
        return cls(cls.settings_type(**stored), network)

    def save(self, path: str | Path) -> None:
        """Write a model file, whole or not at all."""
        save_model(as_path(path), self.task, self._stored_settings(), self.network.state_dict())

    def _stored_settings(self) -> dict[str, Any]:
        return asdict(self.settings)
