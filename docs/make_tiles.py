"""Draw a picture's tiles with their boxes, from sample_data: `python docs/make_tiles.py [FILE]`."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

import gpuproc

DOCS = Path(__file__).parent
SOURCE = DOCS.parent / "sample_data/stereo/left.png"
TILE = gpuproc.Tile((240, 220), overlap=40)
COLUMNS, ROWS, CAPTION, GAP = 3, 2, 20, 8
# The spheres, as x, y, width and height. They were projected with the camera of scene.json.
BOXES = [
    [179, 24, 195, 197],
    [70, 74, 116, 113],
    [392, 174, 124, 120],
    [413, 55, 122, 118],
    [103, 241, 81, 79],
]
COLORS = "red", "cyan", "yellow", "blue", "white"


def with_boxes(path: Path, objects: list[dict[str, Any]]) -> Image.Image:
    picture = Image.open(path).convert("RGB")
    for each in objects:
        x, y, width, height = each["bbox"]
        corners = x, y, x + width - 1, y + height - 1
        ImageDraw.Draw(picture).rectangle(corners, outline=COLORS[each["category_id"]], width=2)
    return picture


def tiles_of(objects: list[dict[str, Any]], folder: Path) -> dict[str, Image.Image]:
    """Each tile by its name, with the boxes that gpuproc has written for it."""
    described = {"images": [{"id": 1, "file_name": SOURCE.name}], "annotations": objects}
    (folder / "set.json").write_text(json.dumps(described))
    (result,) = gpuproc.run(
        SOURCE, TILE, folder / "out", members={"boxes": folder / "set.json"}, device="cpu"
    )
    made = json.loads((folder / "out/set.json").read_text())
    ids = {image["file_name"]: image["id"] for image in made["images"]}
    return {
        path.name: with_boxes(
            path, [each for each in made["annotations"] if each["image_id"] == ids[path.name]]
        )
        for path in map(Path, result.outputs)
    }


def main(path: Path) -> None:
    objects = [{"image_id": 1, "category_id": number, "bbox": box} for number, box in enumerate(BOXES)]
    whole = with_boxes(SOURCE, objects)
    with tempfile.TemporaryDirectory() as folder:
        tiles = tiles_of(objects, Path(folder))
    left, across, down = whole.width + 3 * GAP, TILE.size[0] + GAP, TILE.size[1] + CAPTION
    sheet = Image.new("RGB", (left + COLUMNS * across - GAP, ROWS * down), "white")
    places = [(left + column * across, row * down) for row in range(ROWS) for column in range(COLUMNS)]
    for (name, picture), (x, y) in zip(
        [(SOURCE.name, whole), *tiles.items()], [(0, 0), *places], strict=True
    ):
        sheet.paste(picture, (x, y))
        ImageDraw.Draw(sheet).text((x, y + picture.height + 2), name, "black", font_size=13)
    sheet.save(path, quality=75, subsampling=0, optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else DOCS / "tiles.jpg")
