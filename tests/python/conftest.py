import os

import pytest

import stepwatch


def pytest_collection_modifyitems(items):
    """The first worker takes the builds in turn, and the others take over the short tests that wait behind them."""
    items.sort(key=lambda item: item.get_closest_marker("compiles") is None)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has a working directory and shared memory of its own, and leaves no recording open."""
    for name in list(os.environ):
        if name.startswith(("STEPWATCH_", "SLURM_")):
            monkeypatch.delenv(name)
    (tmp_path / "shm").mkdir()
    monkeypatch.setenv("STEPWATCH_SHM_DIR", str(tmp_path / "shm"))
    if "PYTEST_XDIST_WORKER" in os.environ:  # A build must leave the other workers' timed jobs their cores.
        monkeypatch.setenv("CMAKE_BUILD_PARALLEL_LEVEL", "1")
    monkeypatch.chdir(tmp_path)
    yield
    stepwatch.stop()
