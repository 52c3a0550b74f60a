"""Train Social GAN, score it under its own protocol, and draw its futures.

python examples/social_gan.py            # half a minute on a simulated crowd
python examples/social_gan.py ethucy/    # the whole recipe, tested on ETH/UCY's zara1
"""

import sys
from dataclasses import replace

from graphtraj.forecasting import ethucy, read_trajectories, simulate_walkers
from graphtraj.forecasting.evaluation import evaluate_forecaster
from graphtraj.forecasting.plots import draw_forecast
from graphtraj.forecasting.recipes import RECIPES
from graphtraj.forecasting.training import train_forecaster

recipe = RECIPES["social-gan"]
if len(sys.argv) > 1:
    ethucy.download(sys.argv[1])
    files = [read_trajectories(f"{sys.argv[1]}/{name}") for name in ethucy.FILES]
    training, test = ethucy.leave_out(files, "zara1")
else:
    training, test = [simulate_walkers(200, 800)], [simulate_walkers(40, 160, seed=1)]
    recipe = replace(recipe, epochs=2, steps_per_epoch=150, batch_size=64)

forecaster = train_forecaster(training, "social-gan", recipe, {"pooling": "max"}, progress=True)
scores = evaluate_forecaster(forecaster, test, "social-gan", training)
for method, found in scores.items():
    print(f"{method}: {found['ade_per_scene']:.2f}/{found['fde_per_scene']:.2f} m, best per scene")
middle = float(test[0].frame[len(test[0]) // 2])
draw_forecast("social-gan.png", test[0], forecaster.predict_table(test[0], at=middle))
