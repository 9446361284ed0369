"""Four ranks in two pairs. In step 6, rank 2 meets its partner once more, while the others have gone on to all meet."""

import torch
import torch.distributed as dist

import stepwatch

dist.init_process_group("gloo")
rank = dist.get_rank()
pair = [dist.new_group(ranks, group_desc="pair") for ranks in ([0, 1], [2, 3])][rank // 2]
for step in range(1, 10):
    for _ in range(2 if (rank, step) == (2, 6) else 1):
        dist.all_reduce(torch.ones(256), group=pair)
    dist.all_reduce(torch.ones(1024))
    stepwatch.step()
