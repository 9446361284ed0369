"""It waits for its data, and saves in every way that scripts do. Each start adds a line to the file `starts`.

With `--fails`, its dataset fails in a worker. With `--diverges`, a worker gives other targets. With `--stream`, its
dataset is an iterable one that doesn't shard itself, unless with `--ends-early` its workers share out only some of it.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


def read(index):
    time.sleep(0.035)
    in_worker = get_worker_info() is not None
    if in_worker and "--fails" in sys.argv:
        raise OSError("the file's handle is the parent's")
    return torch.full((4,), index / 30), torch.tensor([100.0 if in_worker and "--diverges" in sys.argv else 1.0])


class Rows:
    def __len__(self):
        return 30

    def __getitem__(self, index):
        return read(index)


class Stream(IterableDataset):
    def __iter__(self):
        worker = get_worker_info()
        if worker and "--ends-early" in sys.argv:
            return map(read, range(worker.id, 20, worker.num_workers))
        return map(read, range(30))


def save(state):
    torch.save(state, "model.pt")
    torch.save(state, "new.pt")
    shutil.copyfile("model.pt", "best.pt")
    with open("opened.pt", "wb") as file:
        torch.save(state, file)
        os.fsync(file.fileno())
    torch.save(state, "draft.pt")
    os.replace("draft.pt", "renamed.pt")
    safetensors.torch.save_file(state, "model.safetensors")
    np.save("weights.npy", state["weight"].numpy())
    Path("oldest.pt").unlink(missing_ok=True)


daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
with open("starts", "a") as starts:
    print(os.getpid(), daemon.pid, file=starts)
shutil.rmtree("out", ignore_errors=True)
os.makedirs("out")
model = layer = torch.nn.Linear(4, 1)
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(layer)
loader = DataLoader(Stream() if "--stream" in sys.argv else Rows())
for attempt in range(2):  # As in a sweep.
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    try:
        for step, (rows, targets) in enumerate(loader):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(rows), targets).backward()
            optimizer.step()
            time.sleep(0.015)
            if step == 3:
                save(layer.state_dict())
    finally:
        if "--fails" not in sys.argv:
            subprocess.run(["touch", f"after-the-loop-{attempt}"], check=True)
