"""Two ranks train pipelines of several shapes in turn, each into a run of its own under the given directory."""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe

import stepwatch

STEPS, LAYERS = 12, 8
MODELS = {
    "linear": (lambda: nn.Linear(512, 512), (32, 32, 512)),
    "transformer": (lambda: nn.TransformerEncoderLayer(128, 4, 512, 0.0, batch_first=True), (16, 64, 128)),
    "convolution": (
        lambda: nn.Sequential(nn.Conv2d(32, 32, 3, padding=1), nn.GroupNorm(4, 32), nn.GELU()),
        (16, 32, 32, 32),
    ),
}


def train(model: str, first_layers: int, micro_batches: int) -> None:
    make_layer, shape = MODELS[model]
    rank = dist.get_rank()
    layers = nn.Sequential(*[make_layer() for _ in range(LAYERS - first_layers if rank else first_layers)])
    kind = Schedule1F1B if micro_batches > 1 else ScheduleGPipe
    schedule = kind(PipelineStage(layers, rank, 2, torch.device("cpu")), micro_batches, loss_fn=nn.functional.mse_loss)
    optimizer = torch.optim.SGD(layers.parameters(), 1e-3)
    x = torch.randn(shape)
    for _ in range(STEPS):
        optimizer.zero_grad()
        schedule.step(target=x) if rank else schedule.step(x)
        optimizer.step()


torch.set_num_threads(1)
dist.init_process_group("gloo")
for name in sys.argv[2:]:
    model, first_layers, micro_batches, _ = name.split("-")
    with stepwatch.start(f"{sys.argv[1]}/{name}"):
        train(model, int(first_layers), int(micro_batches))
dist.barrier()
dist.destroy_process_group()
