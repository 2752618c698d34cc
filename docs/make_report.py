"""Take a picture of audit's report, from sample_data: `python docs/make_report.py`. It needs Chromium."""

import contextlib
import io
import os
import shutil
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from playwright.sync_api import sync_playwright

import gpuproc

DOCS = Path(__file__).resolve().parent
SAMPLES = DOCS.parent / "sample_data"


def write_set() -> None:
    scene = Image.open(SAMPLES / "stereo/left.png").convert("RGB")
    corner, captioned = scene.crop((40, 200, 300, 380)), scene.resize((450, 300))
    ImageDraw.Draw(captioned).text((20, 245), "Five spheres", "white", font_size=40)
    pictures = {
        "scene.png": scene,
        "cropped.jpg": ImageOps.mirror(scene.crop((50, 0, 600, 365))),
        "captioned.jpg": captioned,
        "corner.png": corner,
        "turned.jpg": corner.convert("L").rotate(90, expand=True),
        "night.jpg": ImageEnhance.Brightness(scene.crop((330, 30, 600, 330))).enhance(0.25),
        "soft.jpg": scene.crop((40, 0, 400, 240)).filter(ImageFilter.GaussianBlur(4)),
        "icon.png": scene.crop((380, 160, 530, 310)).resize((48, 48)),
    }
    os.mkdir("set")
    for name, picture in pictures.items():
        picture.save(f"set/{name}")
    Path("set/cut.png").write_bytes(Path("set/scene.png").read_bytes()[:5000])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), sync_playwright() as playwright:
        write_set()
        gpuproc.audit_files("set", report="audit.html", device="cpu")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1080, "height": 598})
        page.goto(Path("audit.html").resolve().as_uri())
        Image.open(io.BytesIO(page.screenshot())).convert("RGB").save(DOCS / "report.jpg", quality=80)


if __name__ == "__main__":
    main()
