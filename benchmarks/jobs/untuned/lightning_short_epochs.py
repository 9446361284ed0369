"""Detect bearing faults from a small set of vibration recordings (Lightning, 1-D CNN)."""

from dataclasses import dataclass

import lightning.pytorch as pl
import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset


@dataclass
class Config:
    window: int = 1024
    batch_size: int = 32
    workers: int = 4
    epochs: int = 45
    lr: float = 3e-3


class Recordings(Dataset):
    def __init__(self, count: int, window: int, augment: bool):
        self.window, self.augment = window, augment
        self.labels = np.arange(count) % 4
        freq = 0.02 + 0.004 * self.labels[:, None] + 0.001 * np.random.randn(count, 1)
        signal = np.sin(2 * np.pi * freq * np.arange(4096)) + np.random.randn(count, 4096)
        self.signals = torch.from_numpy(signal).float()

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, i: int):
        start = int(torch.randint(4096 - self.window, ())) if self.augment else 0
        x = self.signals[i, start : start + self.window]
        if self.augment:
            x = x * torch.empty(1).uniform_(0.7, 1.3) + 0.2 * torch.randn_like(x)
        return x[None], int(self.labels[i])


class BearingData(pl.LightningDataModule):
    def __init__(self, cfg: Config):
        super().__init__()
        self.cfg = cfg
        self.train_set = Recordings(192, cfg.window, augment=True)
        self.val_set = Recordings(64, cfg.window, augment=False)

    def train_dataloader(self):
        return DataLoader(self.train_set, batch_size=self.cfg.batch_size, shuffle=True, num_workers=self.cfg.workers)

    def val_dataloader(self):
        return DataLoader(self.val_set, batch_size=self.cfg.batch_size, num_workers=self.cfg.workers)


class FaultNet(pl.LightningModule):
    def __init__(self, lr: float):
        super().__init__()
        self.lr = lr
        layers = []
        for cin, cout in [(1, 16), (16, 32), (32, 64), (64, 64)]:
            layers += [nn.Conv1d(cin, cout, 9, stride=2, padding=4), nn.BatchNorm1d(cout), nn.ReLU()]
        self.net = nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, 4))

    def training_step(self, batch, _):
        x, y = batch
        loss = functional.cross_entropy(self.net(x), y, label_smoothing=0.05)
        self.log("loss", loss, on_step=False, on_epoch=True, prog_bar=True)
        return loss

    def validation_step(self, batch, _):
        x, y = batch
        self.log("val_acc", (self.net(x).argmax(1) == y).float().mean(), prog_bar=True)

    def configure_optimizers(self):
        opt = torch.optim.Adam(self.parameters(), self.lr)
        return [opt], [torch.optim.lr_scheduler.ExponentialLR(opt, 0.96)]


def main(cfg: Config) -> None:
    pl.seed_everything(3, workers=True)
    model, data = FaultNet(cfg.lr), BearingData(cfg)
    trainer = pl.Trainer(max_epochs=cfg.epochs, accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.fit(model, datamodule=data)
    trainer.save_checkpoint("faultnet.ckpt")
    print(trainer.validate(model, datamodule=data, verbose=False))


if __name__ == "__main__":
    main(Config())
