"""The manual's examples run, its links lead somewhere, and it names all that is public."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import JOBS, PROGRAM, ROOT, cli, execute, launch, report, script, unavailable, with_environment

import stepwatch

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = ROOT / "docs/reference"
COMMANDS = (REFERENCE / "commands.md").read_text()
JOB = """
    import stepwatch

    for step in range(1030):
        with stepwatch.scope("forward"):
            sum(range(100))
        stepwatch.step(samples=8)
"""
# Other programs' options are not ours to test. Each of these only runs the command at the end of its line.
OTHER_PROGRAMS = """
    torchrun() { python train.py; }; srun() { "$@"; }; mpirun() { python train.py; }
    nsys() { while [ "$1" != stepwatch ]; do shift; done; "$@"; }
"""
BUILD_COMMANDS = ("python3 -m venv ", "pip ", "make ", "cmake ")  # They take minutes. test_packaging.py builds.


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def name_of(page):
    return str(page.relative_to(ROOT))


def links(page):
    """The file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / target).resolve() if target else page, anchor) for target, anchor in found]


def missing_from(page, names):
    """Those that this page of the reference doesn't have as code."""
    code = " ".join(re.findall(r"`+([^`]+)`+", (REFERENCE / page).read_text()))
    return set(names) - set(re.findall(r"[\w-]+", code))


def test_every_python_example_runs():
    Path("examples.json").write_text(
        json.dumps([(name_of(page), code) for page in PAGES for code in blocks(page, "python")])
    )
    result = execute(sys.executable, JOBS / "manual.py", "examples.json", env=with_environment(OMP_NUM_THREADS=1))
    assert int(result.stdout.split()[-1]) >= 10


@pytest.mark.parametrize("page", [page for page in PAGES if "stepwatch " in "".join(blocks(page, "sh"))], ids=name_of)
def test_every_command_of_ours_runs(page):
    for folder in ("base", "new", "traces", "bin"):
        Path(folder).mkdir()
    for name in ("train.py", "base/train.py", "new/train.py"):
        script(JOB, name)
    for name in ("torchrun", "srun", "mpirun", "nsys"):
        Path("bin", name).write_text(f'#!/bin/bash\n{OTHER_PROGRAMS}\n{name} "$@"\n')
        Path("bin", name).chmod(0o755)
    launch("train.py", run="RUN")
    for run in ("stepwatch-runs/latest", "node0", "node1"):
        shutil.copytree("RUN", run)
    for run in ("before", "after", "base-0", "new-0", "live"):
        shutil.copytree("RUN", f"runs/{run}")
    steps = [{"ph": "X", "name": f"ProfilerStep#{i}", "ts": 9 * i, "dur": 9, "pid": 1, "tid": 1} for i in range(3)]
    Path("traces/rank0.json").write_text(json.dumps({"traceEvents": steps}))

    path = os.pathsep.join([str(Path("bin").resolve()), str(Path(PROGRAM).parent), os.environ["PATH"]])
    for block in blocks(page, "sh"):
        lines = [line for line in block.splitlines() if not line.startswith(BUILD_COMMANDS)]
        commands = re.sub(r"-o /\S*/", "-o ", "\n".join(lines))  # It writes here, not into the system.
        commands = commands.replace("--fail-above 5", "--fail-above 500").replace(
            "stepwatch try", "stepwatch try --yes"
        )
        execute("bash", "-e", "-c", commands, env=with_environment(PATH=path))


def test_every_cpp_example_compiles():
    source = "#include <stepwatch/stepwatch.hpp>\nCUstream_st* stream;\nvoid launch(CUstream_st*);\n"
    for number, block in enumerate(block for page in PAGES for block in blocks(page, "cpp")):
        includes = "".join(re.findall(r"^#include.*\n", block, re.MULTILINE))
        source += f"{includes}void example_{number}() {{\n{block.replace(includes, '')}}}\n"
    if not shutil.which("mpicxx"):
        unavailable("MPI is not installed")
    execute("mpicxx", "-std=c++20", "-fsyntax-only", "-I", ROOT / "include", script(source, "examples.cpp"))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in links(page):
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], file


def test_the_readme_links_to_every_page():
    readme, *pages = PAGES
    assert {page.resolve() for page in pages} <= {file for file, _ in links(readme)}


@pytest.mark.parametrize("command", ["run", "try", "report", "top", "compare", "export", "import"])
def test_the_reference_has_every_option(command):
    options = set(re.findall(r"--[a-z-]+", cli(command, "--help").stdout))
    assert options
    assert missing_from("commands.md", options) == set()
    (synopsis,) = re.findall(rf"^stepwatch {command} .*(?:\n(?: |stepwatch {command}).*)*", COMMANDS, re.MULTILINE)
    assert set(re.findall(r"--[a-z-]+", synopsis)) <= options


def test_the_reference_has_every_environment_variable():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.?pp"))
    variables = set(re.findall(r'"(STEPWATCH_[A-Z_]+)"', source))
    assert variables == set(re.findall(r"`(STEPWATCH_\w+)[=`]", COMMANDS.split("## Environment")[1].split("##")[0]))


def test_the_manual_has_every_python_name():
    assert missing_from("api.md", stepwatch.__all__) & missing_from("timers.md", stepwatch.__all__) == set()


def test_the_manual_has_every_key_of_the_report():
    summary = report(ROOT / "tests/fixtures/format-1")
    parts = [summary, summary["step_ms"], summary["throughput"], summary["per_rank"][0], summary["slowest_steps"][0]]
    assert missing_from("report.md", [key for part in parts for key in part]) == set()
    assert missing_from("report.md", summary["lost_s"]) == set()


def test_the_manual_has_every_key_of_the_lines():
    launch(script(blocks(ROOT / "docs/guides/getting-started.md", "python")[0]))
    summary = report()
    parts = [summary["lines"][0], summary["modules"][0], summary["startup_lines"][0], summary["detail"]]
    assert missing_from("lines.md", [key for part in parts for key in part]) == set()
