"""PyTorch: a file for each phase, and one each for DDP, FSDP and the parallel layout."""
