"""The HTML report. It shows a bounded number of pictures, so its size does not grow with the set."""

import base64
import io
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import numpy as np
from PIL import Image

from gpuproc.core.spec import Array
from gpuproc.ops.audit import records
from gpuproc.ops.audit.findings import AuditFindings
from gpuproc.ops.audit.fingerprints import Pictures
from gpuproc.ops.audit.records import BITS, NAMES, THUMBNAIL
from gpuproc.ops.convert.step import Convert
from gpuproc.ops.interface.request import FinishedRun
from gpuproc.ops.measure.printing import quantity
from gpuproc.ops.resize.step import Resize

MOST_WORST, MOST_GROUPS, MOST_OF_A_GROUP, MOST_LEAKS, MOST_FAILURES = 18, 100, 6, 60, 200
_PREVIEW_SIDE = 160
_SIDE_EDGES = [0, 32, 64, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096]
_MEANINGS = {
    "small": "A side is under {min_side} pixels.",
    "odd-shape": f"One side is over {records.MOST_ASPECT} times the other.",
    "blank": "Nearly one level all over.",
    "dark": f"99% of the levels are below {records.DARK_BELOW}, and none is above {records.LIT_ABOVE}.",
    "bright": f"99% of the levels are above {records.BRIGHT_ABOVE}, and none is below {records.INK_BELOW}.",
    "blurry": f"The sharpness is under {records.BLURRY_BELOW}.",
    "grey": "No colour. This is no fault, and these are kept.",
}


class Card(NamedTuple):
    """One picture on the page. `image` is a data URL."""

    name: str
    width: int
    height: int
    sharpness: float
    flags: tuple[str, ...]
    image: str


class Bar(NamedTuple):
    label: str
    pictures: int
    is_flagged: bool


def render(findings: AuditFindings, run: FinishedRun) -> str:
    measures = findings.pictures.measures
    sides = np.sort([measures["width"], measures["height"]], axis=0)
    worst = _worst(findings, sides)
    members, bounds = findings.grouped
    sizes = np.diff(bounds)
    largest = (-sizes).argsort(kind="stable")[:MOST_GROUPS]
    groups = [members[bounds[at] : bounds[at + 1]][:MOST_OF_A_GROUP] for at in largest]
    leaks = np.flatnonzero(findings.leaked >= 0)[:MOST_LEAKS]
    copies = findings.leaked[leaks]
    own = _cards(
        findings.pictures, np.concatenate([leaks, *worst.values(), *groups]), findings.bits, run, False
    )
    others = _cards(findings.others, copies, np.zeros(len(findings.others), int), run, True)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = "{:,}".format
    page = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8")).render(
        title=f"Audit of {quantity(findings.files, 'picture', ',')}",
        findings=findings,
        kept=int(findings.is_kept.sum()),
        meanings={name: text.format(min_side=findings.min_side) for name, text in _MEANINGS.items()},
        histograms={
            "Shorter side, in pixels": _bars(sides[0], _SIDE_EDGES, findings.min_side),
            "Sharpness": _bars(records.sharpness(measures), range(0, 100, 10), records.BLURRY_BELOW),
        },
        worst={name: [own[number] for number in numbers] for name, numbers in worst.items()},
        group_count=len(sizes),
        groups=[
            (size, [own[number] for number in group])
            for size, group in zip(sizes[largest], groups, strict=True)
        ],
        leaks=[(own[number], others[copy]) for number, copy in zip(leaks, copies, strict=True)],
        failures=findings.failures[:MOST_FAILURES],
    )
    # The bytes of a name that is not UTF-8 are shown as escapes.
    return page.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _worst(findings: AuditFindings, sides: Array) -> dict[str, Array]:
    measures = findings.pictures.measures
    lowest_first = {
        "small": sides[0],
        "odd-shape": sides[0] / sides[1],
        "blank": measures["greatest"] - measures["least"],
        "dark": records.brightness(measures),
        "bright": -records.brightness(measures),
        "blurry": measures["edges"],
        "grey": findings.bits,
    }
    found = {}
    for name, values in lowest_first.items():
        if len(flagged := np.flatnonzero(findings.bits & BITS[name])):
            found[name] = flagged[values[flagged].argsort(kind="stable")[:MOST_WORST]]
    return found


def _bars(values: Array, edges: Sequence[int], limit: int) -> list[Bar]:
    """The limit of a flag is an edge too, so that a bar is wholly on one side of it."""
    edges = sorted({*edges, limit})
    counts = np.bincount(np.searchsorted(edges, values, "right") - 1, minlength=len(edges))
    used = np.flatnonzero(counts)
    labels = [*map("{}\N{EN DASH}{}".format, edges, edges[1:]), f"{edges[-1]} and up"]
    shown = range(used[0], used[-1] + 1) if len(used) else ()
    return [Bar(labels[at], int(counts[at]), edges[at] < limit) for at in shown]


def _cards(
    pictures: Pictures, numbers: Array, bits: Array, run: FinishedRun, of_others: bool
) -> dict[int, Card]:
    """The files are read again for their colours. Where that cannot be done, the fingerprint is shown."""
    numbers = np.unique(numbers)
    steps = Convert(channels="rgb", type="uint8"), Resize(longer=_PREVIEW_SIDE, no_enlarge=True)
    previews = run.images(pictures.inputs[numbers].tolist(), steps, of_others)
    cards = {}
    thumbnails = pictures.thumbnails(numbers)["thumbnail"]
    for number, preview, thumbnail in zip(numbers, previews, thumbnails, strict=True):
        measures = pictures.measures[number]
        size = int(measures["width"]), int(measures["height"])
        image = _data_url(preview, thumbnail, size)
        cards[number] = Card(
            pictures.names[number], *size, float(records.sharpness(measures)), NAMES[bits[number]], image
        )
    return cards


def _data_url(preview: Any, thumbnail: Array, size: tuple[int, int]) -> str:
    # The preview is laid over white, which hides white artwork.
    if preview is None or preview.min() >= records.WHITE - records.MOST_BLANK_RANGE:
        shape = [max(side * 3 * THUMBNAIL // max(size), 1) for side in size]
        picture = Image.fromarray(thumbnail).resize((shape[0], shape[1]))
    else:
        picture = Image.fromarray(preview)
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=75)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
