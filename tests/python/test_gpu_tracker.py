"""GPUUtilizationTracker, in the real Trainers. tests/drivers covers how GPUs are named and fail."""

import sys
from importlib.util import find_spec

import pytest
from drivers import ENVIRONMENT
from support import JOBS, execute, last_json, unavailable, with_environment

from stepwatch import _utilization


def test_every_trainer_logs_each_short_epoch_under_the_devices_names_and_warns_once():
    if find_spec("torchpack") is None:
        unavailable("torchpack is not installed")
    outcomes = last_json(execute(sys.executable, JOBS / "gpu_trackers.py", env=with_environment(**ENVIRONMENT)))

    def logged(**first_epoch):
        return {f"utilization/{tag}": [[3, percent], [6, percent + 1]] for tag, percent in first_epoch.items()}

    assert len(outcomes) == 3
    for cases in outcomes.values():
        assert cases["uuid"] == {"logged": logged(gpu=20), "warned": []}
        assert cases["given"] == {"logged": logged(gpu=20, gpu2=30, gpu0=10), "warned": []}
        assert cases["unset"]["logged"] == logged(gpu=20, gpu0=10, gpu1=20, gpu2=30)
        (warning,) = cases["unset"]["warned"]
        assert "all 3 GPUs" in warning
        assert cases["empty"]["logged"] == {}
        (warning,) = cases["empty"]["warned"]
        assert "CUDA_VISIBLE_DEVICES" in warning


def test_without_a_gpu_it_warns_once_and_logs_nothing(monkeypatch, recwarn):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # For a machine that does have NVML.
    meter = _utilization.make_meter(None)
    for _ in range(3):
        meter.begin_epoch()
        meter.end_step()
        assert _utilization.end_epoch(meter) == {}
    (warning,) = recwarn
    assert str(warning.message).startswith("GPUUtilizationTracker logs nothing: ")


@pytest.mark.parametrize(
    ("devices", "error"), [([-1], ValueError), (["cuda:0"], ValueError), ("0,1", TypeError), (2, TypeError)]
)
def test_devices_that_name_no_gpu_are_refused(devices, error):
    with pytest.raises(error, match="devices must be"):
        _utilization.make_meter(devices)
