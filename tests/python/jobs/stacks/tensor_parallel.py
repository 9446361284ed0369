"""Two replicas of two ranks each, which split a model's layers between them: 2 x 12 batches of 8."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import stepwatch

dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicas", "layers"))
model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64))
whole_flops = stepwatch.count_flops(model, torch.randn(8, 64))
parallelize_module(model, mesh["layers"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
own_flops = stepwatch.count_flops(model, torch.randn(8, 64))
stepwatch.set_flops(own_flops, peak_tflops=1e-3)
fully_shard(model, mesh=mesh["replicas"])
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
for x in torch.utils.data.DataLoader(torch.randn(12 * 8, 64), 8):
    model(x).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
if dist.get_rank() == 0:
    print(whole_flops)
dist.barrier()
dist.destroy_process_group()
