"""Reports on very long and very wide runs, and on a tenth of each, beside the time of merely decoding their logs."""

from __future__ import annotations

import os
import resource
import shutil
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import Row

STRAGGLER = 517
OPEN_FILES = 256
CPU_RATIO = 3
MINUTE_S = 60
CLOSING_S = 5


@dataclass(frozen=True)
class Shape:
    ranks: int
    steps: int
    has_gpu: bool = False
    every_command: bool = False

    def __str__(self) -> str:
        return f"{self.ranks:,} x {self.steps:,} steps" + (" with GPU times" if self.has_gpu else "")

    @property
    def max_mb(self) -> int:
        return 300 if self.ranks == 1 else 1000

    @property
    def is_huge(self) -> bool:
        return self.ranks * self.steps > 10_000_000


SHAPES = (
    Shape(1, 1_000_000, every_command=True),
    Shape(1, 10_000_000, every_command=True),
    Shape(1, 100_000_000),
    Shape(1_000, 1_000, every_command=True),
    Shape(10_000, 1_000, every_command=True),
    Shape(1_000, 10_000),
    Shape(10_000, 10_000),
    Shape(1_000, 1_000, has_gpu=True),
    Shape(1_000, 10_000, has_gpu=True),
)


@dataclass(frozen=True, order=True)
class Cost:
    cpu_s: float
    wall_s: float
    peak_mb: float
    output: str


def _cost_of(*command: object, status: int = 0) -> Cost:
    def limit_files() -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))

    start = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(list(map(str, command)), **pipes, text=True, preexec_fn=limit_files) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        _, ending, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(ending) != status:
        raise RuntimeError(f"{command} failed:\n{output}")
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, output)


def _report_rows(run: Path, shape: Shape, program: Path, decoder: Path) -> Iterator[Row]:
    pairs = [(_cost_of(decoder, run), _cost_of(program, "report", run)) for _ in range(1 if shape.is_huge else 3)]
    decoding, report = (sorted(costs)[len(costs) // 2] for costs in zip(*pairs, strict=True))
    if shape.ranks > STRAGGLER and f"wait for rank {STRAGGLER}, slow in forward" not in report.output:
        raise RuntimeError(f"the straggler was missed:\n{report.output}")
    size_mb = sum(log.stat().st_size for log in run.iterdir()) / 1e6
    ratio = report.cpu_s / decoding.cpu_s
    control = f"decoding {size_mb:,.0f} MB: {decoding.cpu_s:.2f} s"
    yield Row(
        f"Report on {shape}", f"{report.cpu_s:.2f} s of CPU, {ratio:.1f}x", control, f"{CPU_RATIO}x", ratio <= CPU_RATIO
    )
    target, met = (f"{MINUTE_S} s", report.wall_s <= MINUTE_S) if shape.ranks > 1 else ("", None)
    yield Row("Its wall time", f"{report.wall_s:.2f} s", f"decoding: {decoding.wall_s:.2f} s", target, met)
    yield Row("Its memory", f"{report.peak_mb:.0f} MB", "", f"{shape.max_mb:,} MB", report.peak_mb < shape.max_mb)


def _memory_row(run: Path, shape: Shape, program: Path) -> Row:
    discard = ("-o", os.devnull)
    commands: dict[str, tuple[object, ...]] = {"html": ("report", "--format=html", run, *discard)}
    if shape.every_command:
        commands["json"] = ("report", "--format=json", run, *discard)
        commands["compare"] = ("compare", run, run)
        commands["tensorboard"] = ("export", "--format=tensorboard", run, "-o", run / "board")
        for name in ("csv", "chrome", "prometheus", "speedscope"):
            commands[name] = ("export", "--format", name, run, *discard)
    costs = {name: _cost_of(program, *arguments) for name, arguments in commands.items()}
    figure = ", ".join(f"{name} {cost.peak_mb:.0f} MB in {cost.wall_s:.0f} s" for name, cost in costs.items())
    met = all(cost.peak_mb < shape.max_mb for cost in costs.values())
    return Row("Other commands", figure, "its report", f"{shape.max_mb:,} MB", met)


def _limit_rows(run: Path, program: Path) -> Iterator[Row]:
    refusal = _cost_of("prlimit", "--fsize=1000000", program, "report", run, status=2)
    yield Row("Refused when scratch files can take only 1 MB", f"{refusal.wall_s:.1f} s", "its report")
    # The job takes no time, and leaves that run's logs as its own.
    job = ("find", run, "-maxdepth", 1, "-name", "*.swlog", "-exec", "ln", "-t", run / "again", "{}", "+")
    with_report = _cost_of(program, "run", "--dir", run / "again", "--", *job)
    shutil.rmtree(run / "again")
    without = _cost_of(program, "run", "--no-report", "--dir", run / "again", "--", *job)
    added_s = with_report.wall_s - without.wall_s
    met = round(added_s, 1) <= CLOSING_S and "see: stepwatch report" in with_report.output
    control = f"`--no-report`: {without.wall_s:.1f} s"
    yield Row("The closing report gives up after", f"{added_s:.1f} s", control, f"{CLOSING_S} s", met)


def measure(scratch: Path, build: Path) -> Iterator[Row]:
    run, program = scratch / "run", build / "bin" / "stepwatch"
    for shape in SHAPES:
        options = [f"--ranks={shape.ranks}", f"--steps={shape.steps}", f"--straggler={STRAGGLER}"]
        subprocess.run([build / "benchmarks" / "generate_run", *options, *["--gpu"] * shape.has_gpu, run], check=True)
        os.sync()  # Or the report would wait for the disk to take the logs.
        yield from _report_rows(run, shape, program, build / "benchmarks" / "decode_run")
        yield _memory_row(run, shape, program)
        if shape.is_huge:
            yield from _limit_rows(run, program)
        shutil.rmtree(run)
