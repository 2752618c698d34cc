"""audit's HTML report."""

import base64
import io
import os
import shutil
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import gpuproc
from gpuproc.ops.audit import report
from gpuproc.ops.audit.records import RECORD
from gpuproc.ops.step import Hardware
from tests.cli.runner import run_cli, succeed
from tests.ops.photos import texture

NAME = "<img src=x onerror=alert(1)>{{ 1 + 1 }}&amp;" + "long" * 30 + ".png"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.texts, self.addresses = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())

    @property
    def images(self):
        found = [each.partition(",")[2] for each in self.addresses if each.startswith("data:image/jpeg")]
        return [Image.open(io.BytesIO(base64.b64decode(each))) for each in found]


@pytest.fixture
def written(here):
    os.mkdir("set")
    for name in NAME, os.fsdecode(b"\xff.png"):
        texture(0).save(f"set/{name}")
    texture(1, (40, 20)).save("set/small.png")
    Path("set/<b>cut.png").write_bytes(b"no picture")
    texture(1).resize((40, 20)).save("other.png")
    shutil.copy("set/small.png", "saved.png")
    succeed("audit", "saved.png", "--index", "saved.idx")
    assert run_cli("audit", "set", "--against", "saved.idx", "--report", "report.html")[0] == 1
    return here / "report.html"


def test_the_page_is_whole_and_names_stay_text(written):
    page = Page(written.read_text(encoding="utf-8"))
    assert {f"set/{NAME}", "set/\\xff.png", "set/<b>cut.png", "saved.png", "Sharpness"} <= set(page.texts)
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    # The group, the leak, whose copy is known only by its fingerprint, and the small picture.
    assert [image.mode for image in page.images] == ["RGB", "RGB", "RGB", "L", "RGB"]
    assert abs(np.asarray(page.images[0].convert("L"), int) - texture(0).convert("L")).mean() < 8


def test_white_artwork_can_be_seen(here):
    picture = Image.new("RGBA", (80, 80), (255, 255, 255, 0))
    picture.paste("white", (20, 20, 60, 60))
    picture.save("logo.png")
    succeed("audit", "logo.png", "--report", "report.html")
    (image,) = Page(Path("report.html").read_text(encoding="utf-8")).images
    assert np.mean(image) == pytest.approx(255 / 4, abs=3)


def test_the_page_does_not_grow_with_the_set():
    step, rows = gpuproc.Audit(), np.zeros(20_000, RECORD)
    rows["width"], rows["height"], rows["digest"] = 20, 10, np.arange(len(rows)) // 10
    summary = step.summary()
    for index, row in enumerate(rows):
        summary.add(index, f"{index}.png", SimpleNamespace(record=row.tobytes()))
    findings = step.concluded(summary, [("bad.png", "damaged")] * 5000, Hardware(None, None, 1))
    text = report.render(findings, SimpleNamespace(images=lambda inputs, *_: [None] * len(inputs)))
    assert text.count("<img") == 4 * report.MOST_WORST + report.MOST_GROUPS * report.MOST_OF_A_GROUP
    assert "largest 100 of 2,000" in text and text.count("<li>") == report.MOST_FAILURES


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_with_a_narrow_window(written):
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        events = []
        for event in "dialog", "console", "requestfailed":
            page.on(event, lambda each: events.append(each))
        page.set_viewport_size({"width": 320, "height": 3000})
        page.goto(written.as_uri())
        page.wait_for_function("() => [...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        first, second = (figure.bounding_box() for figure in page.locator(".group figure").all()[:2])
        assert first["y"] == second["y"] and page.locator("img").count() == 5
        assert events == []
