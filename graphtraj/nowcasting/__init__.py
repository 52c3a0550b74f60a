"""Radar nowcasting: the next hour of rain from the last few frames."""

from graphtraj.nowcasting.io import read_events, read_radar
from graphtraj.nowcasting.nowcaster import Nowcaster
from graphtraj.nowcasting.output import write_nowcast
from graphtraj.nowcasting.records import Radar
from graphtraj.nowcasting.simulation import simulate_rain

__all__ = ["Nowcaster", "Radar", "read_events", "read_radar", "simulate_rain", "write_nowcast"]
