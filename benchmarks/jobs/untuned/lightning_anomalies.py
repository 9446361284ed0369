"""Lightning residual network that predicts a price distribution from tabular features."""

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from sklearn.datasets import make_friedman1
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split


class GatedBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.net = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GLU(), nn.Dropout(0.05), nn.Linear(width, width)
        )

    def forward(self, x):
        return x + self.net(x)


class PriceModel(lightning.LightningModule):
    def __init__(self, features=24, width=192, depth=6, lr=1e-3):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(
            nn.Linear(features, width), *[GatedBlock(width) for _ in range(depth)], nn.Linear(width, 2)
        )

    def forward(self, x):
        mean, raw = self.net(x).unbind(-1)
        return mean, nn.functional.softplus(raw) + 1e-3

    def training_step(self, batch, batch_idx):
        mean, var = self(batch[0])
        loss = nn.functional.gaussian_nll_loss(mean, batch[1], var)
        self.log("train_nll", loss)
        return loss

    def validation_step(self, batch, batch_idx):
        self.log("val_mae", (self(batch[0])[0] - batch[1]).abs().mean())

    def configure_optimizers(self):
        opt = torch.optim.AdamW(self.parameters(), lr=self.hparams.lr)
        sched = torch.optim.lr_scheduler.ReduceLROnPlateau(opt, factor=0.5, patience=1)
        return {"optimizer": opt, "lr_scheduler": {"scheduler": sched, "monitor": "val_mae"}}


if __name__ == "__main__":
    X, y = make_friedman1(n_samples=17000, n_features=24, noise=1.0)
    data = TensorDataset(torch.tensor(X - 0.5).float(), torch.tensor((y - y.mean()) / y.std()).float())
    train_set, val_set = random_split(data, [15360, 1640])
    checkpoint = ModelCheckpoint(dirpath="checkpoints", monitor="val_mae")
    trainer = lightning.Trainer(
        max_epochs=8,
        accelerator="cpu",
        gradient_clip_val=1.0,
        detect_anomaly=True,
        logger=CSVLogger("logs", name="price"),
        callbacks=[checkpoint],
        enable_progress_bar=False,
    )
    trainer.fit(PriceModel(), DataLoader(train_set, 256, shuffle=True), DataLoader(val_set, 512))
    print("best", checkpoint.best_model_path, float(checkpoint.best_model_score))
    best = PriceModel.load_from_checkpoint(checkpoint.best_model_path).eval()
    with torch.no_grad():
        print("sample predictions:", best(val_set[:4][0])[0] * y.std() + y.mean())
