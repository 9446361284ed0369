"""FSDP2 on two ranks, with so little work that they mostly wait for each other."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (2,))
model = nn.Sequential(*[nn.Linear(512, 512) for _ in range(4)])
for m in [*model, model]:
    fully_shard(m, mesh=mesh)
opt = torch.optim.SGD(model.parameters(), 1e-3)
for _ in range(50):
    model(torch.randn(32, 512)).square().mean().backward()
    opt.step()
    opt.zero_grad()
dist.destroy_process_group()
