"""Train E-V²-Net with SocialCircle, score it, and draw what each sector does to one forecast.

python examples/social_circle.py            # a small one, half a minute on a simulated crowd
python examples/social_circle.py ethucy/    # the whole recipe, tested on ETH/UCY's zara1
"""

import sys
from dataclasses import replace

import numpy as np

from graphtraj.forecasting import ethucy, read_trajectories, simulate_walkers
from graphtraj.forecasting.evaluation import evaluate_forecaster
from graphtraj.forecasting.plots import draw_circle
from graphtraj.forecasting.recipes import RECIPES
from graphtraj.forecasting.training import train_forecaster
from graphtraj.forecasting.windows import Windows

recipe, sizes = RECIPES["ev2net"], {}
if len(sys.argv) > 1:
    ethucy.download(sys.argv[1])
    files = [read_trajectories(f"{sys.argv[1]}/{name}") for name in ethucy.FILES]
    training, test = ethucy.leave_out(files, "zara1")
else:
    training, test = [simulate_walkers(200, 800)], [simulate_walkers(60, 160, seed=1)]
    recipe = replace(recipe, epochs=2, steps_per_epoch=150, batch_size=64, learning_rate=3e-3)
    sizes = {"channels": 64, "num_layers": 1, "heads": 4, "feed_forward_channels": 64}

forecaster = train_forecaster(training, "ev2net", recipe, sizes, progress=True)
scores = evaluate_forecaster(forecaster, test, training=training)
for method, found in scores.items():
    print(f"{method}: {found['ade_per_agent']:.2f}/{found['fde_per_agent']:.2f} m, best per agent")

windows = Windows(test)
history = windows[np.array([windows.scored.argmax()])].history
central = np.linalg.norm(history[:, -1] - history[:, -1].mean(0), axis=1).argmin()
draw_circle("social-circle.png", forecaster, history, int(central))
