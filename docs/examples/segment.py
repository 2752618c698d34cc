"""Train a segmentation model on a folder of pictures and a folder of masks with the same names.

    python segment.py images masks --classes 21

The id 255 in a mask is not trained on.
"""

import argparse

import torch
from torch import nn

import gpuproc

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("images")
parser.add_argument("masks")
parser.add_argument("--classes", type=int, required=True)
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--size", type=int, default=480)
args = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
loader = gpuproc.batches(
    args.images,
    [
        gpuproc.Convert(channels="rgb", type="uint8"),
        gpuproc.RandomResize(args.size // 2, 2 * args.size),
        gpuproc.RandomFlip(),
        gpuproc.RandomCrop(args.size, pad_if_needed=True),
    ],
    batch_size=8,
    mean=(0.485, 0.456, 0.406),
    std=(0.229, 0.224, 0.225),
    shuffle=True,
    members={"mask": args.masks},
    mask_fill=255,
    framework="torch",
    device=device,
)

torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 16, 5, padding=2), nn.ReLU(), nn.Conv2d(16, args.classes, 1)).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

with loader:
    for epoch in range(args.epochs):
        right = counted = 0
        for batch in loader:
            scores = model(batch.images)
            loss = nn.functional.cross_entropy(scores, batch.masks, ignore_index=255)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            right += (scores.argmax(1) == batch.masks).sum()
            counted += (batch.masks != 255).sum()
        print(f"epoch {epoch}: {right / counted:.3f} of the pixels are right")
