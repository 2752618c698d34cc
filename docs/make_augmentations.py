"""Draw one image under each augmentation, from sample_data: `python docs/make_augmentations.py [FILE]`."""

import sys
from pathlib import Path

from PIL import Image, ImageDraw

import gpuproc

DOCS = Path(__file__).parent
SOURCE = DOCS.parent / "sample_data/images/spheres.jpg"
WIDTH, HEIGHT, CAPTION, GAP, COLUMNS = 160, 120, 20, 6, 5
# The sample whose draws are shown. For this one, both policies make a clear change.
INDEX = 7
STEPS = [
    None,
    gpuproc.RandomResizedCrop((WIDTH, HEIGHT), scale=(0.2, 0.4)),
    gpuproc.RandomCrop((WIDTH, HEIGHT), padding=30),
    gpuproc.RandomResize(60, 100),
    gpuproc.RandomFlip(1),
    gpuproc.RandomVerticalFlip(1),
    gpuproc.RandomRotation((15, 30), "bilinear"),
    gpuproc.RandomAffine(20, (0.1, 0.1), (0.6, 0.8), (15, 25), "bilinear"),
    gpuproc.ColorJitter(0.4, 0.4, 0.4, (0.2, 0.4)),
    gpuproc.RandomGrayscale(1),
    gpuproc.GaussianBlur(23, 2),
    gpuproc.RandomSolarize(128, 1),
    gpuproc.RandomErasing(1, (0.1, 0.2), value="random"),
    gpuproc.RandAugment(magnitude=15, interpolation="bilinear"),
    gpuproc.TrivialAugmentWide(interpolation="bilinear"),
]


def main(path: Path) -> None:
    across, down, rows = WIDTH + GAP, HEIGHT + CAPTION, -(-len(STEPS) // COLUMNS)
    sheet = Image.new("RGB", (COLUMNS * across - GAP, rows * down), "white")
    small = gpuproc.Resize((WIDTH, HEIGHT), "cover")
    for place, step in enumerate(STEPS):
        *_, (_, image) = gpuproc.load([SOURCE] * (INDEX + 1), [small, step] if step else small, device="cpu")
        x, y = place % COLUMNS * across, place // COLUMNS * down
        sheet.paste(Image.fromarray(image), (x, y))
        caption = type(step).__name__ if step else "input"
        ImageDraw.Draw(sheet).text((x, y + HEIGHT + 2), caption, "black", font_size=13)
    sheet.save(path, quality=88, subsampling=0)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else DOCS / "augmentations.jpg")
