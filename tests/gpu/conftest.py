"""The hardware suite: what the stand-in drivers can't show. docs/reference/gpu-tests.md says how to run it."""

import re
import resource
import shutil
from pathlib import Path

import pytest
from bounds import Bound
from results import Results
from runner import Runner

# What ending and reporting the last job can add to this still leaves it under 8 minutes.
SUITE_S = 440

RESULTS = pytest.StashKey[Results]()
OUTCOME = pytest.StashKey()


def pytest_addoption(parser):
    parser.addoption("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses the suite")
    parser.addoption("--results", type=Path, default=Path("build/gpu-results"), help="the folder to leave")
    parser.addoption("--archive", type=Path, help="the .tar.gz of that folder (default: beside it)")


def pytest_sessionstart(session):
    options = session.config.option
    if not shutil.which("stepwatch"):
        raise pytest.UsageError("stepwatch is not on the PATH; run the suite with `make test-gpu`")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The core of a job that crashes would swamp the archive.
    archive = options.archive or Path(f"{options.results}.tar.gz")
    session.config.stash[RESULTS] = Results(options.results, archive)


def pytest_collection_modifyitems(items):
    """The machine's description comes first, and the slowest tests last, where running out of time costs least."""
    order = {"test_machine": -1, "test_compile": 1, "test_try": 2}
    items.sort(key=lambda item: order.get(item.path.stem, 0))


def name_of(test):
    return re.sub(r"\W+", "_", test.name.removeprefix("test_")).strip("_")


@pytest.fixture(scope="session")
def runner(pytestconfig):
    return Runner(pytestconfig.option.device, SUITE_S)


@pytest.fixture
def run_job(request, runner):
    """`Runner.run`, in a folder that is named after the test."""

    def run(*arguments, **options):
        folder = request.config.stash[RESULTS].folder / name_of(request.node)
        request.node.stash[OUTCOME] = runner.run(folder, *arguments, **options)
        return request.node.stash[OUTCOME]

    return run


def pytest_runtest_makereport(item, call):
    if call.when != "call":
        return
    outcome = item.stash.get(OUTCOME, None)
    results = item.config.stash[RESULTS]
    results.tests[name_of(item)] = {
        "failure": call.excinfo and call.excinfo.exconly(),
        "seconds": round(call.duration, 1),
        "figures": {name: bound._asdict() for name, bound in outcome.bounds.items()} if outcome else {},
    }
    results.save()


def pytest_terminal_summary(terminalreporter, config):
    results = config.stash[RESULTS]
    terminalreporter.section(
        "figures" if config.option.device == "cuda" else "figures, which a rehearsal doesn't judge"
    )
    for name, test in results.tests.items():
        figures = (f"{key} {Bound(**bound)}" for key, bound in test["figures"].items())
        terminalreporter.line(f"{name}, {test['seconds']} s: {'; '.join(figures)}")
    terminalreporter.line(f"\nThe runs are in {results.folder}, and in {results.archive}")
