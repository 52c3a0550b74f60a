"""Forecasting people's paths: from a table of positions to weighted futures."""

from graphtraj.forecasting.datasets import ETHUCY, TrajectoryWindows
from graphtraj.forecasting.forecaster import Forecaster
from graphtraj.forecasting.io import read_trajectories, write_forecast
from graphtraj.forecasting.records import Forecast, TableForecast, Trajectories
from graphtraj.forecasting.simulation import simulate_walkers
from graphtraj.forecasting.validation import as_trajectories

__all__ = [
    "ETHUCY",
    "Forecast",
    "Forecaster",
    "TableForecast",
    "Trajectories",
    "TrajectoryWindows",
    "as_trajectories",
    "read_trajectories",
    "simulate_walkers",
    "write_forecast",
]
