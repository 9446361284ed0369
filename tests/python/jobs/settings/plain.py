"""A plain loop with every setting at its slowest. It prints what they were."""

import copy
import gc
import json
import sys

import torch
from torch.utils.data import DataLoader, get_worker_info

seen = {}


class Rows:
    def __len__(self):
        return 32

    def __getitem__(self, index):
        return torch.full((8,), index / 32), get_worker_info() is not None


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 8)

    def forward(self, rows):
        hidden = self.layer(rows)
        if torch.is_grad_enabled():
            seen.update(hidden_dtype=str(hidden.dtype), was_compiled=torch.compiler.is_compiling())
        else:
            seen["compiles_evaluation"] = torch.compiler.is_compiling()
        return hidden.relu()


if "--quick-compiler" in sys.argv:
    torch.compiler.set_stance(force_backend="aot_eager")
torch.set_num_threads(1)
torch.autograd.set_detect_anomaly(True)
loader = DataLoader(Rows(), batch_size=4)
model = Model()
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(2):
    for rows, from_worker in loader:
        output = model(rows)
        output.sum().backward()
        optimizer.step()
        seen["batches_from_workers"] = bool(from_worker.all())

with torch.no_grad():
    twin = copy.deepcopy(model)
    twin.layer.weight.zero_()
    twin.layer.bias.fill_(7)
    seen["copy_is_its_own"] = bool((twin(rows) == 7).all())
    model(rows)
seen.update(
    loader=[loader.num_workers, loader.prefetch_factor, loader.persistent_workers],
    threads=torch.get_num_threads(),
    fused=optimizer.defaults["fused"],
    has_frozen=gc.get_freeze_count() > 10_000,
    detects_anomalies=torch.is_anomaly_enabled(),
    flushes=(torch.tensor(1e-30) * 1e-10).item() == 0,
    output_dtype=str(output.dtype),
)
print(json.dumps(seen))
