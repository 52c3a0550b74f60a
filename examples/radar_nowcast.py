"""Nowcast from radar files, score the nowcast against what came, and draw it.

python examples/radar_nowcast.py            # on simulated showers
python examples/radar_nowcast.py radar/     # on a folder of at least 18 frames
"""

import sys

import numpy as np

from graphtraj.nowcasting import Nowcaster, read_radar, simulate_rain, write_nowcast
from graphtraj.nowcasting.plots import draw_frames

radar = read_radar(sys.argv[1:]) if len(sys.argv) > 1 else simulate_rain()
now = radar.last - 12
past, future = radar.context(now), radar.read(range(now + 1, now + 13))

forecast = Nowcaster.load().predict(past, 12, radar.step_minutes, radar.pixel_km)
write_nowcast("nowcast.nc", forecast, radar, now)
draw_frames("nowcast.png", {"Now": past[-1], "6 steps on": forecast[5], "What came": future[5]})

methods = {"graphtraj": forecast, "persistence": past[-1]}
errors = {name: np.sqrt(np.nanmean((rain - future) ** 2)) for name, rain in methods.items()}
for name, error in errors.items():
    print(f"{name}: RMSE {error:.2f} mm/h")
