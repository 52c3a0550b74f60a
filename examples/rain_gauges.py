"""PredRNN on an irregular graph: rain gauges, with edges typed by direction.

python examples/rain_gauges.py
"""

import torch
from matplotlib.figure import Figure
from torch.nn.functional import mse_loss

from graphtraj.graphs import direction_types, scene_edges
from graphtraj.models import PredRNN
from graphtraj.nowcasting import simulate_rain

torch.manual_seed(0)
pos = 20 + 88 * torch.rand(150, 2)  # km
edge_index = scene_edges(pos, k=8)
graph = edge_index, direction_types(pos, edge_index)

# The gauges read simulated showers: [T, N, 1]. The first 100 steps are for training.
fields = torch.from_numpy(simulate_rain(160, 128).read(range(160)))
rain = fields[:, pos[:, 1].long(), pos[:, 0].long(), None].sqrt()
training, test = (part.unfold(0, 7, 1).movedim(3, 1) for part in (rain[:100], rain[100:]))

model = PredRNN(1, hidden_channels=(8, 8), kernel_size=3, patch_size=1, cell="compact")
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for _ in range(60):
    windows = training[torch.randint(len(training), (4,))]
    optimizer.zero_grad()
    mse_loss(model(windows[:, :4], 3, *graph), windows[:, 4:]).backward()
    optimizer.step()

with torch.no_grad():
    methods = {"PredRNN": model(test[:, :4], 3, *graph), "persistence": test[:, 3:4]}
errors = {name: float((found - test[:, 4:]).square().mean()) for name, found in methods.items()}
for name, error in errors.items():
    print(f"{name}: mean squared error {error:.3f}, in square roots of mm/h")

figure = Figure(figsize=(6, 3.2), layout="constrained")
model.flow.draw(figure.subplots())
figure.savefig("memory-flow.png", dpi=100)
