"""Holds a `cpu_contention` finding to what the kernel told the test itself, since a busy machine causes true ones."""

import bisect
import contextlib
import re
import sys
import threading
import time
from pathlib import Path

POLL_S = 0.02
# The test and stepwatch read the kernel's totals at different moments.
LEAST_CONFIRMED = 0.5


def find_job():
    """The first Python in this test's directory. A fork that has yet to become another program has our command."""
    ours = Path("/proc/self/cmdline").read_bytes()
    for process in sorted(Path("/proc").glob("[0-9]*"), key=lambda process: int(process.name)):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == Path.cwd():
                command = (process / "cmdline").read_bytes()
                if command != ours and command.startswith(f"{sys.executable}\0".encode()):
                    return process
    return None


def cgroup_statistics():
    """The cpu.stat of this process's groups and of those above them, in either version of cgroups."""
    files = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            group = Path(group.lstrip("/"))
            files += [Path("/sys/fs/cgroup", controllers, above, "cpu.stat") for above in (group, *group.parents)]
    return [file for file in files if file.exists()]


def throttled_s(file):
    match = re.search(r"^throttled_(usec|time) (\d+)$", file.read_text(), re.MULTILINE)
    return int(match[2]) / (1e6 if match[1] == "usec" else 1e9) if match else 0


class CoreWatch:
    """Wraps the run of a job with one rank, and notes how long its main thread is kept from a core."""

    def __enter__(self):
        self.times, self.held_s = [], []
        self.done = threading.Event()
        self.thread = threading.Thread(target=self.watch)
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.thread.join()

    def watch(self):
        job, groups = None, cgroup_statistics()
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # The job has ended.
            while not self.done.wait(POLL_S):
                if job := job or find_job():
                    queued_s = int((job / "schedstat").read_text().split()[1]) / 1e9
                    # A thread that a quota holds back may be off the run queue.
                    self.held_s.append(queued_s + sum(map(throttled_s, groups)))
                    self.times.append(time.monotonic())

    def most_held_s(self, seconds):
        """In any stretch of that length, with the readings on either side of it."""
        assert len(self.times) > 1, "the job was not seen"
        ends = (min(bisect.bisect(self.times, start + seconds), len(self.times) - 1) for start in self.times[1:])
        return max(self.held_s[end] - self.held_s[before] for before, end in enumerate(ends))

    def findings(self, summary):
        """Without a `cpu_contention` that is true, and so the machine's doing. Any other stays."""
        measured_s = summary["wall_s"] - summary["warmup_s"]
        held_share = self.most_held_s(measured_s) / measured_s
        return [
            finding
            for finding in summary["findings"]
            if finding["cause"] != "cpu_contention" or held_share < LEAST_CONFIRMED * finding["lost_share"]
        ]

    def verdict(self, summary):
        if not summary["findings"]:
            return summary["verdict"]
        return next((finding["cause"] for finding in self.findings(summary)), "healthy")
