"""Train a wide denoising autoencoder on simulated spectra."""

import gc
import time

import torch
from torch import nn

BINS, HIDDEN, BATCH, EPOCHS = 512, 1024, 1024, 24


def spectra(count, basis):
    x = torch.rand(count, len(basis)).pow(4) @ basis
    return (x - x.mean()) / x.std()


def train():
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    basis = torch.exp(-(((torch.linspace(0, 1, BINS) - torch.rand(48, 1)) / 0.02) ** 2))
    clean, held_out = spectra(16 * BATCH, basis), spectra(BATCH, basis)
    noise_bank = 0.4 * torch.randn(8 * BATCH, BINS)
    noisy_held_out = held_out + 0.4 * torch.randn_like(held_out)

    model = nn.Sequential(
        nn.Linear(BINS, HIDDEN),
        nn.ReLU(inplace=True),
        nn.Linear(HIDDEN, HIDDEN),
        nn.ReLU(inplace=True),
        nn.Linear(HIDDEN, BINS),
    )
    opt = torch.optim.AdamW(model.parameters(), fused=True)
    sched = torch.optim.lr_scheduler.OneCycleLR(opt, 1e-3, total_steps=EPOCHS * len(clean) // BATCH)
    gc.collect()
    gc.freeze()

    began = time.monotonic()
    for epoch in range(EPOCHS):
        for rows in torch.randperm(len(clean)).view(-1, BATCH):
            target = clean.index_select(0, rows)
            offset = int(torch.randint(len(noise_bank) - BATCH, ()))
            loss = nn.functional.mse_loss(model(target + noise_bank[offset : offset + BATCH]), target)
            loss.backward()
            opt.step()
            sched.step()
            opt.zero_grad(set_to_none=True)
        if epoch % 4 == 3:
            with torch.inference_mode():
                val = nn.functional.mse_loss(model(noisy_held_out), held_out)
            print(f"[{epoch + 1}/{EPOCHS}] train {loss.item():.4f} val {val.item():.4f}", flush=True)
    print(f"done in {time.monotonic() - began:.1f}s")
    torch.save(model.state_dict(), "denoiser.pt")


if __name__ == "__main__":
    train()
