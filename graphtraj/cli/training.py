"""What the three `train` commands share."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from graphtraj.cli.options import Device, with_options


def _hardware(
    device: Device = "cpu",
    devices: Annotated[
        int | None,
        Option(min=1, help="Processes on each node. By default 1, or as torchrun or srun has it."),
    ] = None,
    nodes: Annotated[int | None, Option(min=1, help="By default 1, or the launcher's.")] = None,
    precision: Annotated[
        Literal["32", "bf16"] | None, Option(help="bf16 multiplies in bfloat16.")
    ] = None,
) -> Any:
    from graphtraj.runtime.devices import Hardware

    return Hardware(device, devices, nodes, precision)


with_hardware = with_options(_hardware)


def run_options(out: Path, resume: bool, hardware: Any) -> dict[str, Any]:
    """The keywords of each task's training function."""
    from graphtraj.runtime.training import checkpoint_path

    checkpoint = checkpoint_path(out)
    return {"checkpoint": checkpoint, "resume": resume, "progress": True, "hardware": hardware}


def save_trained(trained: Any, out: Path) -> None:
    """Write the model, from one process only, and delete its run's checkpoint."""
    from graphtraj.runtime.distributed import is_first_process
    from graphtraj.runtime.training import checkpoint_path

    if is_first_process():
        trained.save(out)
        checkpoint_path(out).unlink()
        print(f"Wrote {out}", file=sys.stderr)
