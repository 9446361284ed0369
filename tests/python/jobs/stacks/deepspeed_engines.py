"""Two ranks train under each of DeepSpeed's engines in turn, each into a run of that name."""

import deepspeed
import torch
from deepspeed.pipe import PipelineModule
from torch import nn

import stepwatch

STEPS, MICRO_BATCHES, BATCH_SIZE = 12, 3, 8

deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # Plain gloo, with nothing to build.
deepspeed.init_distributed("gloo", auto_mpi_discovery=False)
common = {"train_micro_batch_size_per_gpu": BATCH_SIZE, "gradient_accumulation_steps": MICRO_BATCHES}


def layers():
    return [nn.Linear(128, 128) for _ in range(6)]


def train_pipeline():
    model = PipelineModule(layers(), num_stages=2, loss_fn=nn.MSELoss())
    data = torch.utils.data.TensorDataset(*torch.randn(2, STEPS * MICRO_BATCHES * BATCH_SIZE, 128))
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=common)
    batches = iter(torch.utils.data.DataLoader(data, BATCH_SIZE))
    for _ in range(STEPS):
        engine.train_batch(batches)


def train_zero(stage):
    model = nn.Sequential(*layers())
    groups = [{"params": [each for each in model.parameters() if each.ndim == ndim]} for ndim in (2, 1)]
    zero = {"stage": stage, "reduce_bucket_size": 50_000, "allgather_bucket_size": 50_000}
    if stage == 3:
        zero |= {"stage3_param_persistence_threshold": 0, "sub_group_size": 20_000}
    config = {**common, "gradient_clipping": 1.0, "zero_optimization": zero}
    engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.AdamW(groups), config=config)
    for batch in range(STEPS * MICRO_BATCHES):
        engine.backward(engine(torch.randn(BATCH_SIZE, 128)).square().mean())
        engine.step()
        if batch + 1 == 6 * MICRO_BATCHES:
            engine.save_checkpoint(f"checkpoint{stage}")
    assert engine.global_steps == STEPS


for stage in (1, 2, 3):
    with stepwatch.start(f"zero{stage}"):
        train_zero(stage)
with stepwatch.start("pipeline"):
    train_pipeline()
torch.distributed.barrier()
torch.distributed.destroy_process_group()
