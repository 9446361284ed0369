"""The hardware suite and its installation work before they meet a GPU. tests/gpu has the suite itself."""

import json
import math
import os
import shutil
import sys
import tarfile
from pathlib import Path

import drivers
import pytest
from support import (
    BUILD_TIMEOUT_S,
    JOBS,
    PROGRAM,
    ROOT,
    borrowing_objects,
    execute,
    launch,
    report,
    script,
    wait_until,
    with_environment,
)

SUITE = ROOT / "tests/gpu"


@pytest.fixture(autouse=True)
def suite_and_program(monkeypatch):
    monkeypatch.syspath_prepend(SUITE)
    monkeypatch.setenv("PATH", str(Path(PROGRAM).parent), prepend=os.pathsep)


def rehearse(suite, *options, **more):
    command = [sys.executable, "-m", "pytest", suite, "--device=cpu", "--results=results", "-p", "no:cacheprovider"]
    return execute(*command, *options, env=with_environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD=1), **more)


def archived(name):
    with tarfile.open("results.tar.gz") as archive:
        return archive.extractfile(f"results/{name}").read().decode()


def test_every_job_and_check_runs_on_the_cpu():
    rehearse(SUITE)
    tests = json.loads(archived("tests.json"))
    assert json.loads(archived("machine/figures.json"))["device"] == "cpu"
    assert next(iter(tests)) == "machine"
    for name in list(tests)[1:]:
        assert tests[name]["figures"]
        assert report(f"results/{name}/run")["steps"] == json.loads(archived(f"{name}/report.json"))["steps"]
    assert Path("results.tar.gz").stat().st_size < 2**22


def test_a_crash_a_hang_or_a_warning_fails_only_its_own_test():
    shutil.copytree(SUITE, "suite", ignore=shutil.ignore_patterns("test_*"))
    job = """
        import os, signal, subprocess, sys, time
        import figures, stepwatch

        stepwatch.step()
        if sys.argv[1] == "crash":
            os.abort()
        if sys.argv[1] == "hang":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            figures.save(child=subprocess.Popen(["sleep", "600"]).pid)
            time.sleep(600)
        if sys.argv[1] == "warning":
            print("stepwatch: warning: cannot time forward", file=sys.stderr)
    """
    tests = """
        import pytest

        @pytest.mark.parametrize("kind", ["crash", "hang", "warning", "sound"])
        def test_job(run_job, kind):
            assert run_job("job.py", kind, launcher=[], limit_s=0.5 if kind == "hang" else 60).summary["steps"] == 1

        def test_late(run_job, runner):
            runner.deadline = 0
            run_job("job.py", "sound")
    """
    script(job, "suite/jobs/job.py")
    script(tests, "suite/test_jobs.py")
    assert rehearse("suite", check=False).returncode == 1

    failures = {name: test["failure"] for name, test in json.loads(archived("tests.json")).items()}
    assert "ended with -6" in failures["job_crash"]
    assert "was stopped after 5 s" in failures["job_hang"]
    assert "cannot time forward" in failures["job_warning"]
    assert failures["job_sound"] is None
    assert "time is used up" in failures["late"]
    assert json.loads(archived("job_crash/report.json"))["verdict"] == "crash"
    child = json.loads(archived("job_hang/figures.json"))["child"]
    wait_until(lambda: not Path(f"/proc/{child}/cwd").exists())


def test_a_folder_with_other_files_is_not_emptied():
    Path("results").mkdir()
    Path("results/thesis.tex").touch()
    assert "give another GPU_RESULTS" in rehearse(SUITE, check=False).stderr
    assert os.listdir("results") == ["thesis.tex"]


def test_bounds_are_enforced_on_a_gpu_whose_keys_the_rehearsal_knows():
    from bounds import at_least, near
    from outcome import GPU_KEYS, Outcome

    launch(JOBS / "on_throttled_gpu.py", env=with_environment(**drivers.ENVIRONMENT, LD_LIBRARY_PATH=drivers.LIBRARIES))
    Path("report.json").write_text(json.dumps(report()))
    job = Outcome(Path(), on_gpu=True)
    assert set(GPU_KEYS) <= set(job.gpu)
    job.assert_on_gpu(utilization=at_least(job.gpu["utilization"], 0.9))
    with pytest.raises(AssertionError, match=r"clock is 700 \(within 10% of 1410\); unknown is nan"):
        job.assert_on_gpu(clock=near(job.gpu["sm_clock_mhz"], 1410, 0.1), unknown=at_least(math.nan, 0))


def copy_of_tree():
    """As it would travel to a GPU's host."""
    shutil.copytree(ROOT, "tree", ignore=shutil.ignore_patterns(".*", "build", "dist", "__pycache__"))
    return Path("tree").resolve()


def make(tree, *arguments, **options):
    return execute("make", "-C", tree, f"PYTHON={sys.executable}", *arguments, **options)


def test_make_says_what_is_missing():
    tree = copy_of_tree()
    no_gpu = make(tree, "test-gpu", env=with_environment(CUDA_VISIBLE_DEVICES=""), check=False)
    assert "sees no NVIDIA GPU" in no_gpu.stderr
    (tree / "build/gpu-kit").mkdir()
    no_other_source = with_environment(PIP_CONFIG_FILE=os.devnull, PIP_FIND_LINKS="")
    assert "Run 'make gpu-kit" in make(tree, "gpu-install", env=no_other_source, check=False).stderr


@pytest.mark.compiles
def test_the_kit_builds_a_working_installation():
    tree = copy_of_tree()
    make(tree, "gpu-kit")
    assert sum(wheel.stat().st_size for wheel in (tree / "build/gpu-kit").iterdir()) < 50e6
    # test_packaging.py compiles everything against these same packages.
    only_the_kit = with_environment(PIP_CONFIG_FILE=os.devnull, PIP_FIND_LINKS="", **borrowing_objects("copy"))
    make(tree, "test-gpu", "DEVICE=cpu", "ONLY=starve", env=only_the_kit, timeout=BUILD_TIMEOUT_S)
    machine = json.loads((tree / "build/gpu-results/machine/figures.json").read_text())
    assert Path(machine["stepwatch_path"]).is_relative_to(tree / "build/gpu")
    assert "up to date" in make(tree, "gpu-install").stdout
