"""A debugger's prompt is no hang."""

import subprocess
import sys
import time
from pathlib import Path

from support import PROGRAM, report, script, wait_until

HANG_AFTER_S = 1.5
# Past the warning and the kill that would follow it.
PAUSE_S = HANG_AFTER_S + 3

# Rank 0 stops at a prompt, and rank 1 waits for it. Once the user goes on, they really hang.
JOB = """
    import os, pathlib, pdb, readline, time, stepwatch

    def meet(name):
        pathlib.Path(f"{name}-{os.environ['RANK']}").touch()
        while not all(os.path.exists(f"{name}-{rank}") for rank in (0, 1)):
            time.sleep(0.01)

    meet("start")
    stepwatch.step()
    with stepwatch.scope("forward"):
        if os.environ["RANK"] == "0":
            breakpoint()
        meet("after")
    stepwatch.step()
    time.sleep(600)
"""


def test_a_prompt_is_no_hang_on_any_rank_and_a_later_hang_is_still_one():
    rank = f"WORLD_SIZE=2 {sys.executable} {script(JOB)}"
    options = ["--dir", "run", "--hang-after", str(HANG_AFTER_S), "--kill-on-hang"]
    command = [PROGRAM, "run", *options, "sh", "-c", f"RANK=1 {rank} & RANK=0 {rank}; wait"]
    output = Path("output")
    with output.open("w") as file, subprocess.Popen(command, stdin=subprocess.PIPE, stdout=file, stderr=file) as job:
        wait_until(lambda: "(Pdb)" in output.read_text())
        time.sleep(PAUSE_S)
        at_prompt, summary = output.read_text(), report()
        job.communicate(b"continue\n", timeout=60)
    assert at_prompt.endswith("(Pdb) ")
    assert [rank["status"] for rank in summary["per_rank"]] == ["running"] * 2
    assert summary["verdict"] != "hang"
    assert (report()["verdict"], report()["steps"]) == ("hang", 2)
