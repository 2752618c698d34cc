"""Train a classifier on a folder that has a subfolder for each class.

    python classify.py imagenet/train
    torchrun --nproc-per-node 8 classify.py imagenet/train

It saves a checkpoint as it goes. Started again, it goes on from the batch after that checkpoint.
"""

import argparse
import os
from pathlib import Path

import torch
from torch import nn

import gpuproc

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder")
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--batch-size", type=int, default=128)
parser.add_argument("--size", type=int, default=176)
parser.add_argument("--save-every", type=int, default=1000, metavar="BATCHES")
parser.add_argument("--init-method", default="env://", help="how the processes find each other")
args = parser.parse_args()

rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
if device != "cpu":
    torch.cuda.set_device(device)
if world_size > 1:
    backend = "gloo" if device == "cpu" else "nccl"
    torch.distributed.init_process_group(backend, args.init_method, rank=rank, world_size=world_size)

loader = gpuproc.batches(
    args.folder,
    [
        gpuproc.Convert(channels="rgb", type="uint8"),
        gpuproc.RandomResizedCrop(args.size),
        gpuproc.RandomFlip(),
        gpuproc.RandomChoice([gpuproc.MixUp(0.2), gpuproc.CutMix(1.0)]),
    ],
    args.batch_size,
    mean=(0.485, 0.456, 0.406),
    std=(0.229, 0.224, 0.225),
    shuffle=True,
    labels="folders",
    on_error="skip",
    rank="auto",
    framework="torch",
    device=device,
)

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 32, 7, stride=4),
    nn.ReLU(),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(32, len(loader.classes)),
).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

# Rank 0 saves the checkpoint, and every rank loads it.
parts, checkpoint = {"model": model, "optimizer": optimizer, "loader": loader}, Path("checkpoint.pt")
if checkpoint.exists():
    for name, state in torch.load(checkpoint, map_location="cpu", weights_only=True).items():
        parts[name].load_state_dict(state)
network = nn.parallel.DistributedDataParallel(model) if world_size > 1 else model

with loader:
    for epoch in range(loader.epoch, args.epochs):
        for count, batch in enumerate(loader, 1):
            loss = nn.functional.cross_entropy(network(batch.images), batch.labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if rank == 0 and count % args.save_every == 0:
                unfinished = checkpoint.with_suffix(".tmp")
                torch.save({name: part.state_dict() for name, part in parts.items()}, unfinished)
                unfinished.replace(checkpoint)
                print(f"epoch {epoch}: loss {loss.item():.4f}", flush=True)

if rank == 0:
    torch.save(model.state_dict(), "model.pt")
if world_size > 1:
    torch.distributed.destroy_process_group()
