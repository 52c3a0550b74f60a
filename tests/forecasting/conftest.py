import pytest


@pytest.fixture(scope="session")
def benchmark_files(real_data):
    from graphtraj.forecasting import ethucy, read_trajectories

    return [read_trajectories(real_data / "ethucy" / name) for name in ethucy.FILES]
