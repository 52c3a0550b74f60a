"""The ETH/UCY benchmark: its files, their download, and the leave-one-out splits.

ETH is by Pellegrini et al. (2009) and UCY by Lerner et al. (2007), in the form that Social GAN and
Trajectron++ distribute.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from graphtraj.forecasting.records import Trajectories
from graphtraj.runtime.errors import InputError, import_extra


class File(NamedTuple):
    validation_from: int  # frame
    sha256: str


URL = (
    "https://raw.githubusercontent.com/StanfordASL/Trajectron-plus-plus/1031c7bd1a44/"
    "experiments/pedestrians/raw/raw/all_data/"
)
FPS = 25.0
FILES = {
    "biwi_eth.txt": File(10240, "cf8d3fd342a15f409ebc2a1fc76b91a0f06390bd21f1e11410f3859331ab082b"),
    "biwi_hotel.txt": File(
        14400, "9caa771bb9153d6b809dd0916b6f86761b641e6bbb15e766c1de3133fbbb7fcf"
    ),
    "crowds_zara01.txt": File(
        7110, "1147a1962a09abfb86f28c6cddcac862e095a0cf129b3016385b69eacdd09d85"
    ),
    "crowds_zara02.txt": File(
        8420, "8a649d0f8c9ae75c87c4d23a85f892786b0aa30266e996c7be03e69dafff22ff"
    ),
    "crowds_zara03.txt": File(
        6030, "16b3e899932c4baacd07f45013d5b921f90bc5a29eb2b0fe42f4d7c904ac3108"
    ),
    "students001.txt": File(
        3550, "a6d87f278d94136fe39b8be91555487a29ac77259ae403b9dba2d5c18caf7b5b"
    ),
    "students003.txt": File(
        4320, "e25798b660634330aa89f8bb259425de720e84d0873902726c1d1f4ccff21d6c"
    ),
    "uni_examples.txt": File(
        5940, "61f432c0ab3070ed0ef150fbeabcd7baf839cab5495a46e6105bd747f0a092a7"
    ),
}
SCENES = {
    "eth": ["biwi_eth.txt"],
    "hotel": ["biwi_hotel.txt"],
    "univ": ["students001.txt", "students003.txt"],
    "zara1": ["crowds_zara01.txt"],
    "zara2": ["crowds_zara02.txt"],
}


def download(folder: str | Path, url: str = URL) -> None:
    """Fetch the files that `folder` lacks, 2.6 MB in all, and check the SHA-256 of all."""
    for name, file in FILES.items():
        if not Path(folder, name).exists():
            pooch = import_extra("pooch", "downloads")
            try:
                pooch.retrieve(f"{url.rstrip('/')}/{name}", f"sha256:{file.sha256}", name, folder)
            except (OSError, ValueError) as error:
                raise InputError(f"could not download {name}: {error}") from None
        if hashlib.sha256(Path(folder, name).read_bytes()).hexdigest() != file.sha256:
            raise InputError(f"{Path(folder, name)} is not the benchmark's file; move it away")


def is_complete(recordings: Sequence[Trajectories]) -> bool:
    """Whether these are the benchmark's files, by their names."""
    return sorted(recording.name for recording in recordings) == sorted(FILES)


def leave_out(
    recordings: Sequence[Trajectories], scene: str
) -> tuple[list[Trajectories], list[Trajectories]]:
    """The files to train and validate on, and those of `scene`."""
    if scene not in SCENES:
        raise InputError(f"the scene must be one of {', '.join(SCENES)}, not {scene!r}")
    if not is_complete(recordings):
        raise InputError(f"leaving out a scene needs exactly ETH/UCY's files: {', '.join(FILES)}")
    others = [recording for recording in recordings if recording.name not in SCENES[scene]]
    return others, [recording for recording in recordings if recording.name in SCENES[scene]]


def validation_starts(recordings: Sequence[Trajectories]) -> list[float]:
    """The frame of each of these files from which on it is for validation."""
    return [FILES[recording.name].validation_from for recording in recordings]
