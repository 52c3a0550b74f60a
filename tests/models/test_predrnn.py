import pytest
import torch
from torch.testing import assert_close

from benchmarks.measure import peak_bytes
from benchmarks.plain_predrnn import PlainPredRNN
from graphtraj import ops
from graphtraj.graphs import GridGraph, Link, MemoryFlow
from graphtraj.models import PredRNN, reverse_scheduled_sampling, scheduled_sampling
from graphtraj.models.predrnn_weights import read_predrnn
from tests.helpers import is_close, read_parity

KINDS = {
    "official": {},
    "v2": {"decoupling": True},
    "plus": {"cell": "causal", "hidden_channels": (5, 3, 4)},
    "convlstm": {"cell": "convlstm"},
    "compact": {
        "cell": "compact",
        "hidden_channels": (7, 1),
        "kernel_size": (5, 3),
        "decoder": True,
    },
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def build(kind="official", **options):
    model = PredRNN(
        **{"hidden_channels": (4, 4), "kernel_size": 3, "patch_size": 2} | KINDS[kind] | options
    )
    for parameter in model.parameters():  # fresh weights give outputs too small to tell apart
        parameter.data *= 3
    return model


def frames(steps=4, height=8, width=6):
    return torch.rand(2, steps, 1, height, width)


@pytest.mark.parametrize("name", ["predrnn", "predrnn-v2", "predrnn-layernorm-rgb"])
@pytest.mark.parametrize("winograd", [False, True])
def test_parity(real_data, name, winograd, monkeypatch):
    monkeypatch.setattr("graphtraj.ops.cpu.conv.pays", lambda *_: winograd)
    part, settings = read_parity(real_data, name)
    model = PredRNN.from_original(part("weights."), **settings).eval()
    run, expected = model.rollout(**part("input."), horizon=3), part("output.")
    (run.forecast * part("")["cotangent"]).sum().backward()

    assert is_close(model(**part("input."), horizon=3), expected["forecast"])
    assert is_close(run.decoupling, expected["decoupling"]) if "v2" in name else not run.decoupling
    gradients = read_predrnn(part("grad."), **settings)[1]
    assert len(gradients) >= 6
    for key, gradient in gradients.items():
        assert is_close(model.get_parameter(key).grad, gradient), key


def test_a_wide_model_equals_the_plain_one():
    plain, given = PlainPredRNN([32, 32], 5, 4), frames(3, 40, 48)
    stored = {"net_param": {f"module.{key}": value for key, value in plain.state_dict().items()}}
    assert is_close(PredRNN.from_original(stored)(given, 3), plain(given, 3))


def test_the_compact_model_equals_the_plain_one():
    model, given = build("compact", patch_size=1), frames()
    assert is_close(model(given, 3), PlainPredRNN.compact(model)(given, 3))


def test_the_paper_s_size():
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in PredRNN().parameters()) == 23_838_720


@every_kind
def test_a_graph_gives_what_its_grid_does(kind):
    model, given = build(kind, patch_size=1), frames()
    edges = GridGraph(8, 6).edges(model.encoder.kernel_size)
    with ops.backend("reference"):
        on_graph = model(given.flatten(3).mT, 3, *edges)
    assert is_close(on_graph, model(given, 3).flatten(3).mT)


@every_kind
def test_any_horizon_and_size_from_all_inputs(kind):
    model, given = build(kind), frames(10, 7, 13).requires_grad_()
    out = model(given, 6)
    assert out.shape == (2, 6, 1, 7, 13) and model(given, 0).shape[1] == 0
    assert_close(model(given, 9)[:, :6], out)
    out[:, -1].sum().backward()
    assert given.grad.flatten(2).any(2).all()


@every_kind
def test_state_carries_over(kind):
    model, given = build(kind), frames(5)
    state = model.rollout(given[:, :3], 2).state
    assert_close(model.rollout(given[:, 3:], 3, state=state).forecast, model(given, 3))


@every_kind
def test_checkpointing_saves_memory_and_changes_nothing(kind):
    model, given, found, peaks = build(kind), frames(6, 24, 24), [], []

    def step():
        run = model.rollout(given, 6)
        loss = run.forecast.square().sum() + (run.decoupling or 0)
        found.append(torch.autograd.grad(loss, list(model.parameters())))

    for model.checkpointing in (False, True):
        peaks.append(peak_bytes(step))
    assert_close(*found)
    assert peaks[1] < peaks[0] / 2


def test_teacher_forcing_and_sampling():
    model, given = build(), frames(6)
    past, future = given[:, :3], given[:, 3:]
    forced = model.rollout(past, 3, future=future)
    one_step = torch.cat([model(given[:, :steps], 1) for steps in range(1, 6)], dim=1)
    assert_close(torch.cat([forced.context, forced.forecast], dim=1), one_step)
    reads_truth = torch.tensor([[True] * 5, [True, True, False, False, False]])
    mixed = model.rollout(past, 3, future=future, reads_truth=reads_truth).forecast
    assert_close(mixed[0], forced.forecast[0])
    assert_close(mixed[1], model(given[:, :2], 4)[1, 1:])


@pytest.mark.parametrize(
    ("schedule", "iteration", "early", "late"),
    [
        (scheduled_sampling, 0, 1, 1),
        (scheduled_sampling, 20_000, 1, 0.6),
        (scheduled_sampling, 70_000, 1, 0),
        (reverse_scheduled_sampling, 10_000, 0.5, 0.5),
        (reverse_scheduled_sampling, 27_500, 1 - 0.5 / 2.718, 0.45),
        (reverse_scheduled_sampling, 50_000, 1, 0),
    ],
)
def test_the_papers_schedules(schedule, iteration, early, late):
    shares = schedule(iteration, 20_000, 3, 3).float().mean(0)
    assert_close(shares, torch.tensor([1.0, early, early, late, late]), atol=0.015, rtol=0)


def test_the_model_runs_from_its_flow():
    zigzag, given = build(), frames()
    links = [link for link in zigzag.flow.links if not (link.state == "m" and link.lag)]
    skip = [*zigzag.flow.links, Link(1, "h", 0, "h", lag=1)]
    for changed in (links, skip):
        model = build(flow=MemoryFlow.from_links(changed))
        model.load_state_dict(zigzag.state_dict())
        assert_close(model(given[:, :1], 1), zigzag(given[:, :1], 1))
        assert not torch.allclose(model(given, 1), zigzag(given, 1), atol=1e-3)


def test_compilation(compiled):
    model, given = build(), frames(2)
    assert_close(compiled(model)(given, 1), model(given, 1))


def test_mistakes_are_named():
    for call, message in [
        (lambda: build()(frames()[:, :, 0], 1), r"shape \[B, T, 1, H, W\]"),
        (lambda: build(layer_norm=5)(frames(), 1), "for 5 nodes"),
        (lambda: build().rollout(frames(), 4, future=frames(2)), "needs 3 frames"),
        (
            lambda: build(kernel_size=5)(torch.rand(1, 2, 9, 4), 1, *GridGraph(3, 3).edges(3)),
            "3, not 5",
        ),
        (lambda: PredRNN(1, [4, 4], flow="highway", decoupling=True), "without a highway"),
        (lambda: build("convlstm", flow="zigzag"), "no such state"),
        (lambda: PredRNN.from_original(PlainPredRNN([2], 3, 2).state_dict()), "give patch_size"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
