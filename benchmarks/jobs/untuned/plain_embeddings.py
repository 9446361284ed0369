"""Neural collaborative filtering on implicit feedback, with sampled negatives."""

import json
import logging
import time

import torch
from torch import nn

CFG = {"users": 60_000, "items": 30_000, "dim": 64, "clicks": 102_400, "batch": 1024, "epochs": 6, "lr": 3e-3}
logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
log = logging.getLogger("ncf")


class NCF(nn.Module):
    def __init__(self, users, items, dim):
        super().__init__()
        self.user = nn.Embedding(users, dim)
        self.item = nn.Embedding(items, dim)
        self.mlp = nn.Sequential(nn.Linear(2 * dim, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 1))
        nn.init.normal_(self.user.weight, std=0.05)
        nn.init.normal_(self.item.weight, std=0.05)

    def forward(self, users, items):
        u, v = self.user(users), self.item(items)
        return (u * v).sum(-1) + self.mlp(torch.cat([u, v], -1)).squeeze(-1)


users = torch.randint(CFG["users"], (CFG["clicks"],))
items = (torch.rand(CFG["clicks"]) ** 3 * (CFG["items"] // 10)).long() * 10 + users % 10
net = NCF(CFG["users"], CFG["items"], CFG["dim"])
optimizer = torch.optim.AdamW(net.parameters(), lr=CFG["lr"], weight_decay=0.01)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)

history, step, t0 = [], 0, time.perf_counter()
for epoch in range(1, CFG["epochs"] + 1):
    for idx in torch.randperm(len(users)).split(CFG["batch"]):
        u, pos = users[idx], items[idx]
        neg = torch.randint_like(pos, CFG["items"])
        pos_score, neg_score = net(u.repeat(2), torch.cat([pos, neg])).chunk(2)
        loss = -nn.functional.logsigmoid(pos_score - neg_score).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        step += 1
        if step % 50 == 0:
            history.append({"step": step, "bpr": loss.item()})
            log.info("epoch %d step %d bpr %.4f", epoch, step, history[-1]["bpr"])
    scheduler.step()
log.info("%d steps in %.1fs", step, time.perf_counter() - t0)

torch.save({"config": CFG, "weights": net.state_dict()}, "ncf.pt")
with open("history.json", "w") as f:
    json.dump(history, f)
with torch.no_grad():
    catalogue = torch.arange(CFG["items"])
    log.info("top items for user 0: %s", net(torch.zeros_like(catalogue), catalogue).topk(5).indices.tolist())
