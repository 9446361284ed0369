"""PyTorch: a file for each phase, and one each for DDP and FSDP."""
