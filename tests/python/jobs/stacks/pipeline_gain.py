"""A pipeline of two ranks and 768 samples: `pipeline_gain.py LAYERS_OF_8_ON_THE_FIRST MICRO_BATCHES`."""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe
from torch.utils.data import DataLoader

first, micro = int(sys.argv[1]), int(sys.argv[2])  # layers (of 8) on stage 0; micro-batches
dist.init_process_group("gloo")
rank = dist.get_rank()
model = nn.Sequential(*[nn.Linear(512, 512) for _ in range(8 - first if rank else first)])
kind = Schedule1F1B if micro > 1 else ScheduleGPipe
schedule = kind(PipelineStage(model, rank, 2, torch.device("cpu")), micro, loss_fn=nn.functional.mse_loss)
opt = torch.optim.SGD(model.parameters(), 1e-3)
torch.manual_seed(0)
for x in DataLoader(torch.randn(24 * 32, 32, 512), 32):
    opt.zero_grad()
    schedule.step(target=x) if rank else schedule.step(x)
    opt.step()
dist.destroy_process_group()
