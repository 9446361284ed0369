"""DeepSpeed ZeRO on two ranks, with the usual two parameter groups: 40 steps and 1,280 samples."""

import deepspeed
import torch
from torch import nn

deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # plain gloo; nothing to build
deepspeed.init_distributed("gloo", auto_mpi_discovery=False)
model = nn.Sequential(*[nn.Linear(256, 256) for _ in range(32)])
groups = [{"params": [p for p in model.parameters() if p.ndim == n], "weight_decay": 0.01 * (n - 1)} for n in (2, 1)]
engine, *_ = deepspeed.initialize(
    model=model,
    optimizer=torch.optim.AdamW(groups),
    config={
        "train_micro_batch_size_per_gpu": 16,
        "gradient_clipping": 1.0,
        "steps_per_print": 1000,
        "zero_optimization": {"stage": 1, "reduce_bucket_size": 5_000_000},
    },
)
for _ in range(40):
    loss = engine(torch.randn(16, 256)).square().mean()
    engine.backward(loss)
    engine.step()
torch.distributed.barrier()
torch.distributed.destroy_process_group()
