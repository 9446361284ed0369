"""A Trainer that saves into `out` after each of its 5 epochs of 8 steps."""

import json
from pathlib import Path

import lightning
import torch

seen = {}


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def training_step(self, rows):
        output = self.layer(rows)
        seen.update(detects_anomalies=torch.is_anomaly_enabled(), dtype=str(output.dtype))
        return output.square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


trainer = lightning.Trainer(
    max_epochs=5,
    accelerator="cpu",
    detect_anomaly=True,
    logger=[lightning.pytorch.loggers.TensorBoardLogger("logs"), lightning.pytorch.loggers.CSVLogger(save_dir="logs")],
    enable_progress_bar=False,
    callbacks=[lightning.pytorch.callbacks.ModelCheckpoint("out", save_last=True, enable_version_counter=False)],
)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(16, 8), batch_size=2))
Path("final").touch()
print(json.dumps(seen))
