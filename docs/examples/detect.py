"""Train a small detector on pictures with COCO, YOLO or VOC annotations.

    python detect.py coco/train2017 coco/annotations/instances_train2017.json --classes 91

For each cell of 8 x 8 pixels, the model says which class has the centre of a box there, and that box's size.
"""

import argparse

import torch
from torch import nn

import gpuproc

CELL = 8

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("images")
parser.add_argument("boxes")
parser.add_argument("--classes", type=int, required=True, help="one more than the greatest label")
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--size", type=int, default=640, help="the longer side, a multiple of 32")
args = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
longer, shorter = args.size, args.size * 3 // 4
loader = gpuproc.batches(
    args.images,
    [gpuproc.Convert(channels="rgb", type="uint8"), gpuproc.RandomFlip()],
    batch_size=8,
    shuffle=True,
    members={"boxes": args.boxes},
    buckets=[(longer, shorter), (shorter, longer)],
    bucket_fit="pad",
    framework="torch",
    device=device,
)

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 32, CELL, stride=CELL),
    nn.ReLU(),
    nn.Conv2d(32, 32, 5, padding=2),
    nn.ReLU(),
    nn.Conv2d(32, args.classes + 2, 1),
).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)


def loss_of(output, boxes, labels):
    """For one image. `boxes` has x0, y0, x1 and y1 in the batch's pixels, and may be empty."""
    scores, sizes = output[:-2], output[-2:]
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / (2 * CELL)).long().T
    wanted = torch.zeros_like(scores)
    wanted[labels, y, x] = 1
    found = nn.functional.binary_cross_entropy_with_logits(scores, wanted, reduction="sum")
    sized = (sizes[:, y, x].T - ((boxes[:, 2:] - boxes[:, :2]) / CELL).log()).abs().sum()
    return (found + sized) / max(len(boxes), 1)


with loader:
    for epoch in range(args.epochs):
        total = 0
        for batch in loader:
            losses = torch.stack(list(map(loss_of, model(batch.images), batch.boxes, batch.box_labels)))
            optimizer.zero_grad()
            losses.mean().backward()
            optimizer.step()
            total += losses.detach().sum()
        print(f"epoch {epoch}: loss {total / len(loader.paths):.3f}")
