"""Two ranks train under several of PyTorch's schedules in turn, each into a run of its name.

The layers sleep, in proportion to their rows, so that the pipelines are exact on a busy machine too.
"""

import torch
import torch.distributed as dist
from sleeping import Sleep
from torch import nn
from torch.distributed import pipelining

import stepwatch

STEPS, BATCH_SIZE, SECONDS_A_LAYER = 10, 16, 0.01


class Stage(nn.Linear):
    def __init__(self, layers):
        super().__init__(8, 8)
        self.layers = layers

    def forward(self, x):
        return Sleep.apply(super().forward(x), self.layers * SECONDS_A_LAYER * len(x) / BATCH_SIZE)


def train(schedule_class, layers, micro_batches):
    """`layers` has each stage's. A rank with two has the first and the third, or in a V the first and the last."""
    rank, count = dist.get_rank(), len(layers)
    indices = [rank, count - 1 - rank] if "ZBV" in schedule_class.__name__ else range(rank, count, 2)
    stages = [pipelining.PipelineStage(Stage(layers[i]), i, count, torch.device("cpu")) for i in indices]
    schedule = schedule_class(stages if count > 2 else stages[0], micro_batches, loss_fn=nn.MSELoss())
    optimizer = torch.optim.SGD([each for stage in stages for each in stage.submod.parameters()], 1e-3)
    for _ in range(STEPS):
        x = torch.randn(BATCH_SIZE, 8)
        schedule.step(*([x] if 0 in indices else []), target=x if count - 1 in indices else None)
        optimizer.step()
        optimizer.zero_grad()


PIPELINES = {
    "one_micro_batch": (pipelining.ScheduleGPipe, (4, 4), 1),
    "balanced": (pipelining.Schedule1F1B, (4, 4), 4),
    "heavy_last_stage": (pipelining.Schedule1F1B, (2, 6), 4),
    "interleaved": (pipelining.ScheduleInterleaved1F1B, (2, 2, 2, 2), 4),
    "zero_bubble": (pipelining.ScheduleZBVZeroBubble, (2, 2, 2, 2), 4),
}

dist.init_process_group("gloo")
for name, arguments in PIPELINES.items():
    with stepwatch.start(name):
        train(*arguments)
dist.barrier()
dist.destroy_process_group()
