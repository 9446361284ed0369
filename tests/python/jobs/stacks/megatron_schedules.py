"""Two ranks run megatron-core's schedules: `megatron_schedules.py TENSOR PIPELINE CHUNKS`.

Megatron names the device "cuda" in a few places, so those are pointed at the CPU. Its layers need a GPU, so each chunk
of the model is a sleep, followed under tensor parallelism by Megatron's own all-reduce.
"""

import sys

import torch
from megatron.core import ModelParallelConfig, parallel_state, tensor_parallel
from megatron.core.enums import ModelType
from megatron.core.optimizer import OptimizerConfig
from megatron.core.optimizer.optimizer import FP32Optimizer
from megatron.core.pipeline_parallel import get_forward_backward_func
from sleeping import Sleep
from torch import nn

STEPS, MICRO_BATCHES, BATCH_SIZE, LENGTH, WIDTH = 12, 2, 4, 16, 32
TENSOR, PIPELINE, CHUNKS = map(int, sys.argv[1:])


def on_cpu(make):
    return lambda *args, **kwargs: make(*args, **{**kwargs, "device": "cpu"})


torch.zeros, torch.tensor = on_cpu(torch.zeros), on_cpu(torch.tensor)
torch.cuda.current_device, torch.cuda.synchronize = lambda: "cpu", lambda: None


class Chunk(nn.Module):
    model_type = ModelType.encoder_or_decoder

    def __init__(self, config, vp_stage):
        super().__init__()
        self.config, self.vp_stage, self.input = config, vp_stage, None
        self.embedding, self.layer = nn.Embedding(64, WIDTH), nn.Linear(WIDTH, WIDTH)

    def set_input_tensor(self, tensors):
        (self.input,) = tensors

    def forward(self, tokens):
        x = self.embedding(tokens).transpose(0, 1) if self.input is None else self.input
        x = Sleep.apply(self.layer(x), 0.01)
        return tensor_parallel.reduce_from_tensor_model_parallel_region(x).contiguous() + 0


def forward_step(batches, chunk):
    return chunk(torch.randint(64, (BATCH_SIZE, LENGTH))), lambda output: (output.square().mean(), {})


torch.distributed.init_process_group("gloo")
chunks = CHUNKS if CHUNKS > 1 else None
parallel_state.initialize_model_parallel(TENSOR, PIPELINE, chunks)
config = ModelParallelConfig(
    tensor_model_parallel_size=TENSOR,
    pipeline_model_parallel_size=PIPELINE,
    virtual_pipeline_model_parallel_size=chunks,
    pipeline_dtype=torch.float32,
    deallocate_pipeline_outputs=PIPELINE > 1,
    batch_p2p_comm=False,
)
config.hidden_size, config.num_moe_experts, config.mtp_num_layers = WIDTH, None, None
config.calculate_per_token_loss = config.fine_grained_activation_offloading = False
model = [Chunk(config, stage if chunks else None) for stage in range(CHUNKS)]
settings = OptimizerConfig(clip_grad=0)
optimizers = [FP32Optimizer(torch.optim.SGD(chunk.parameters(), 1e-3), settings, None) for chunk in model]

for _ in range(STEPS):
    get_forward_backward_func()(
        forward_step_func=forward_step,
        data_iterator=[None] * CHUNKS,
        model=model,
        num_microbatches=MICRO_BATCHES,
        seq_length=LENGTH,
        micro_batch_size=BATCH_SIZE,
    )
    for each in optimizers:
        each.step()
        each.zero_grad()
torch.distributed.barrier()
torch.distributed.destroy_process_group()
