"""Classify JPEG scans of handwritten digits with a small CNN."""

import argparse
import io
import random
import time

import numpy as np
import torch
import torch.nn as nn
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from sklearn.datasets import load_digits
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset


def make_scans():
    digits = load_digits()
    scans = []
    for pixels, label in zip(digits.images[:1200], digits.target, strict=False):
        img = Image.fromarray((pixels * 15).astype(np.uint8)).resize((144, 144), Image.BILINEAR)
        buf = io.BytesIO()
        ImageOps.colorize(img, "ivory", "navy").save(buf, "JPEG", quality=90)
        scans.append((buf.getvalue(), int(label)))
    return scans


class Scans(Dataset):
    def __init__(self, items, train):
        self.items, self.train = items, train

    def __len__(self):
        return len(self.items)

    def __getitem__(self, i):
        raw, label = self.items[i]
        img = Image.open(io.BytesIO(raw)).convert("RGB")
        if self.train:
            img = img.rotate(random.uniform(-15, 15), Image.BILINEAR, fillcolor="ivory")
            img = ImageEnhance.Contrast(img).enhance(random.uniform(0.6, 1.4))
            if random.random() < 0.5:
                img = img.filter(ImageFilter.GaussianBlur(random.uniform(0.5, 2)))
        x = np.asarray(img.resize((32, 32), Image.BICUBIC), dtype=np.float32) / 127.5 - 1
        return torch.from_numpy(x).permute(2, 0, 1), label


def block(cin, cout):
    return nn.Sequential(nn.Conv2d(cin, cout, 3, padding=1), nn.BatchNorm2d(cout), nn.ReLU(), nn.MaxPool2d(2))


@torch.no_grad()
def accuracy(model, loader):
    model.eval()
    return sum((model(x).argmax(1) == y).sum().item() for x, y in loader) / len(loader.dataset)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--seed", type=int, default=7)
    args = parser.parse_args()
    random.seed(args.seed)
    torch.manual_seed(args.seed)

    scans = make_scans()
    train = DataLoader(Scans(scans[:1056], True), args.batch_size, shuffle=True, num_workers=args.workers)
    val = DataLoader(Scans(scans[1056:], False), 72)
    model = nn.Sequential(block(3, 16), block(16, 32), block(32, 64), nn.Flatten(), nn.Linear(1024, 10))
    opt = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4)
    sched = torch.optim.lr_scheduler.CosineAnnealingLR(opt, args.epochs)

    best, start = -1.0, time.time()
    for epoch in range(args.epochs):
        model.train()
        total = 0.0
        for x, y in train:
            opt.zero_grad()
            loss = functional.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            total += loss.item()
        sched.step()
        acc = accuracy(model, val)
        print(f"epoch {epoch + 1:2d}  loss {total / len(train):.4f}  val acc {acc:.3f}")
        if acc > best:
            best = acc
            torch.save(model.state_dict(), "best.pt")

    model.load_state_dict(torch.load("best.pt"))
    print(f"best val acc {accuracy(model, val):.3f}, trained in {time.time() - start:.1f}s")


if __name__ == "__main__":
    main()
