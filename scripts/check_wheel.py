"""Checks the stepwatch that is installed for the Python that runs this. It needs only that and readelf."""

import json
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from stepwatch import _core

PROGRAM = Path(sysconfig.get_path("scripts"), "stepwatch")
GLIBC = re.compile(r"(libc|libm|libdl|librt|libpthread|ld-linux[\w-]*)\.so\.\d")
# The job doesn't import stepwatch, so only the launcher can have brought it in.
JOB = """\
import sys, threading
stepwatch = sys.modules["stepwatch"]

def batches():
    for _ in range(5):
        yield 8
    with stepwatch.scope("data"):
        threading.Event().wait()

def train():
    for samples in batches():
        stepwatch.step(samples=samples)

train()
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout


def check_linking(binary: str | Path) -> None:
    dynamic = output_of("readelf", "--dynamic", binary)
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
    assert "libc.so.6" in needed, dynamic
    assert all(map(GLIBC.fullmatch, needed)), f"{binary} needs more than glibc: {needed}"
    assert not re.search(r"\((RPATH|RUNPATH)\)", dynamic), f"{binary} has a search path:\n{dynamic}"


def check_exports() -> None:
    rows = [line.split() for line in output_of("readelf", "--dyn-syms", "--wide", _core.__file__).splitlines()]
    exported = [row[7] for row in rows if len(row) >= 8 and row[4] != "LOCAL" and row[6].isdigit()]
    assert exported == ["PyInit__core"], f"the module exports {exported}"


def check_recording(folder: Path) -> None:
    job, run = folder / "job.py", folder / "run"
    job.write_text(JOB)
    launch: list[str | Path] = [PROGRAM, "run", "--dir", run, "--hang-after", "0.5", "--kill-on-hang"]
    launched = subprocess.run([*launch, "--", sys.executable, job], capture_output=True, text=True, timeout=120)
    assert "possible hang" in launched.stderr, launched.stderr
    report = json.loads(output_of(sys.executable, "-m", "stepwatch", "report", "--format", "json", run))
    assert (report["steps"], report["samples"], report["verdict"]) == (5, 40, "hang"), report
    (stack,) = report["per_rank"][0]["stacks"]
    assert stack["frames"][:3] == [f"{job}:14 in <module>", f"{job}:11 in train", f"{job}:8 in batches"], stack


def check_errors(folder: Path) -> None:
    """They are exceptions of the C++ runtime that is linked in."""
    refused = subprocess.run([PROGRAM, "report", folder / "nothing"], capture_output=True, timeout=120)
    assert refused.returncode == 2, refused
    job = "import stepwatch, sys\ntry: stepwatch.load(sys.argv[1])\nexcept stepwatch.Error: print('refused')"
    assert output_of(sys.executable, "-c", job, folder / "nothing") == "refused\n"


if __name__ == "__main__":
    check_linking(PROGRAM)
    check_linking(_core.__file__)
    check_exports()
    with tempfile.TemporaryDirectory() as scratch:
        check_recording(Path(scratch))
        check_errors(Path(scratch))
    print(f"stepwatch {_core.__version__} works with Python {sys.version.split()[0]}")
