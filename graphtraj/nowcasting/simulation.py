"""Made-up rain, for the demo and for tests."""

import numpy as np

from graphtraj.nowcasting.records import Radar
from graphtraj.runtime.errors import InputError

_LIFETIME = 0.9  # steps, for each pixel of wavelength to the power 0.9
_SPEED = 3  # pixels a step
_SLOPE = 1.8  # of the amplitude over the frequency


def simulate_rain(frames: int = 30, size: int = 256, seed: int = 0) -> Radar:
    """Showers that drift across a round radar domain, at 1 km and 5 minutes. Small scales change
    faster than large ones, as in real rain."""
    if frames < 1 or size < 2:
        raise InputError(f"frames must be at least 1 and size at least 2, not {frames} and {size}")
    random, side = np.random.default_rng(seed), 2 * size
    down, across = np.meshgrid(np.fft.fftfreq(side), np.fft.rfftfreq(side), indexing="ij")
    frequency = np.hypot(down, across).clip(min=1 / 80)
    memory, heading = np.exp(-(frequency**0.9) / _LIFETIME), random.uniform(0, 2 * np.pi)
    drift = np.exp(-2j * np.pi * _SPEED * (down * np.sin(heading) + across * np.cos(heading)))

    def noise() -> np.ndarray:
        return np.fft.rfft2(random.standard_normal((side, side))) / frequency**_SLOPE

    spectrum, fields = noise(), []
    for _ in range(frames):
        fields.append(np.fft.irfft2(spectrum)[:size, :size])
        spectrum = memory * drift * spectrum + np.sqrt(1 - memory**2) * noise()
    standard = np.stack(fields) / np.std(fields)
    rain = (1.7 * (standard - 0.2).clip(min=0)) ** 2
    y, x = np.ogrid[:size, :size]
    rain[:, np.hypot(y - size / 2, x - size / 2) > size / 2] = np.nan
    return Radar.from_array(rain.astype(np.float32), 5, 1.0, "simulated")
