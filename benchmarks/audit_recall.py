"""How many edited copies of real photographs audit finds, and whether it pairs different ones."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks import tables
from benchmarks.bench import Bench
from benchmarks.edits import EDITS
from benchmarks.files import in_parallel, jpegs_below
from benchmarks.tables import Row, Section

MOST_PHOTOS = 1000
_LONGEST_SIDE = 1024


def _write_copies(photos: Sequence[Path], folder: Path, number: int) -> None:
    """Files are named PHOTO_EDIT.jpg, by their numbers."""
    picture = ImageOps.exif_transpose(Image.open(photos[number])).convert("RGB")
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    picture.save(folder / f"originals/{number}_original.jpg", quality=95)
    random = np.random.default_rng([number, 1])
    for at, edit in enumerate(EDITS.values()):
        edit.apply(picture, random).save(
            folder / ("copies" if edit.target else "more") / f"{number}_{at}.jpg", quality=90
        )


def _parts(path: str) -> list[str]:
    return os.path.basename(path).removesuffix(".jpg").split("_")


def rows_of(summary: Row, all_groups: Sequence[Sequence[str]], photos: int) -> Iterator[Row]:
    """`summary` is of the copies --against the originals, and `all_groups` are found in one set."""
    leaks = [(_parts(copy), _parts(original)) for copy, original in summary["leaks"]]
    groups = [list(map(_parts, group)) for group in all_groups]
    false = sum(copy[0] != original[0] for copy, original in leaks)
    false += sum(photo != group[0][0] for group in groups for photo, _ in group)
    alone = [edit for (photo, edit), original in leaks if photo == original[0]]
    together = [edit for group in groups for photo, edit in group if [photo, "original"] in group]
    for at, (name, edit) in enumerate(EDITS.items()):
        shares = {"alone": alone.count(str(at)) / photos, "together": together.count(str(at)) / photos}
        problems = [f"{false:,} false pairs"] * bool(false and at == 0)
        yield {
            "label": name,
            "photos": photos,
            "false": false,
            "target": edit.target,
            "problems": problems,
        } | shares


def _measure(bench: Bench) -> Iterator[Row]:
    if bench.photos is None:
        print("audit-recall needs --photos, a folder of different photographs.", file=sys.stderr)
        return
    photos = jpegs_below(bench.photos)[: bench.scaled(MOST_PHOTOS)]
    folders = [bench.folder / name for name in ("originals", "copies", "more")]
    for folder in folders:
        folder.mkdir()
    in_parallel(partial(_write_copies, photos, bench.folder), range(len(photos)))

    def summary(*arguments: object) -> Row:
        return bench.untimed("audit", *arguments, "--json", "--device", bench.device).records()[-1]["summary"]

    yield from rows_of(
        summary(*folders[1:], "--against", folders[0]), summary(*folders[:2])["groups"], len(photos)
    )


def _table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        if not row["target"]:
            return [row["label"], f"{row['alone']:.1%}", tables.NOT_MEASURED, tables.NOT_MEASURED]
        target = tables.against(f"{row['target']:.0%}", min(row["alone"], row["together"]) >= row["target"])
        return [row["label"], f"{row['alone']:.1%}", f"{row['together']:.1%}", target]

    header = ["copy", "found by --against", "in its original's group", "target"]
    note = (
        f"Of {rows[0]['photos']:,} photographs. For the groups, the originals and all the copies with a"
        f" target are one set. False pairs in both runs: {rows[0]['false']:,}."
    )
    return f"{tables.markdown_table(header, map(cells, rows))}\n\n{note}"


SECTION = Section("audit-recall", "Recall of audit", _measure, _table)
