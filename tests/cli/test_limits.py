"""What is past a limit is refused before memory is taken for it: here a process has 2 GB of addresses."""

import io
import os
import random
import re
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest

from gpuproc.core import limits
from tests.cli.corpus import noise, save
from tests.cli.runner import finish, records, run_cli, start_cli
from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("here")

CAPPED = "sh", "-c", 'ulimit -v 2000000 && exec "$@"', "sh"


def png_start(width, height):
    chunk = b"IHDR" + struct.pack(">IIBBBBB", width, height, 16, 6, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + struct.pack(">I", 13) + chunk + struct.pack(">I", zlib.crc32(chunk))


def npy_start(*shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return header.getvalue()


def sparse(path, start):
    """Followed by 4 GiB that take no room."""
    Path(path).write_bytes(start)
    os.truncate(path, len(start) + (4 << 30))


def test_images_past_the_limits_fail_and_the_rest_are_done():
    jpeg = cv2.imencode(".jpg", noise(shape=(16, 16, 3)))[1].tobytes()
    starts = {
        "side.png": png_start(limits.MAX_SIDE + 1, 1) + b"\0\0\0\1IDAT",
        "pixels.png": png_start(60000, 60000) + b"\0\0\0\1IDAT",
        "pixels.jpg": jpeg.replace(b"\x08\0\x10\0\x10", b"\x08\xea\x60\xea\x60"),
        "pixels.pgm": b"P5 65536 65536 255\n",
        "side.pfm": b"Pf 99999999999 1 -1\n",
        "pixels.npy": npy_start(32768, 32768),
        "header.png": png_start(1, 1) + b"\x7f\xff\xff\xffiCCP",
        "header.pgm": b"P5 #",
        "header.jpg": b"\xff\xd8" + b"\xff\xfe\0\2" * (limits.MAX_HEADER_SEGMENTS + 1),
        "header.npy": b"\x93NUMPY\2\0\xff\xff\xff\xf0",
    }
    for name, start in starts.items():
        sparse(name, start)
    save("fine.png")
    command = (
        "convert",
        *starts,
        "fine.png",
        "--name",
        "{stem}_{ext}",
        "--format",
        "tif",
        "-o",
        "out",
        "--json",
    )
    status, stdout, stderr = finish(start_cli(*command, wrapper=CAPPED))
    *refused, fine = records(stdout)
    assert (status, fine["status"], len(stderr.splitlines())) == (1, "ok", len(starts) + 1)
    for record in refused:
        cause = {"side": "a side must be", "pixels": "--max-pixels"}.get(
            Path(record["input"]).stem, "header|limit|over"
        )
        assert re.search(cause, record["error"]), record


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pyrdown a.png -o out --levels 1000000000", str(limits.MAX_LEVELS)),
        ("makefilter dog --sigma 100000", str(limits.MAX_KERNEL_SIDE)),
        (f"makefilter dog --sigma 100 --theta {','.join(map(str, range(180)))}", str(limits.MAX_BANK_TAPS)),
        ("filter a.png -o out --kernel huge.npy", "MiB"),
        ("reproject a.png -o out --calib huge.npy", "MiB"),
    ],
    ids=["levels", "kernel", "bank", "kernel file", "calibration"],
)
def test_options_and_side_files_past_the_limits(line, cause):
    save("a.png", noise(shape=(4, 4)))
    sparse("huge.npy", npy_start(32768, 32768))
    status, _, stderr = finish(start_cli(*line.split(), "-q", wrapper=CAPPED))
    assert status == 2
    assert re.fullmatch(f"gpuproc: .*{cause}.*\n", stderr.replace(",", ""))


def test_max_pixels_moves_the_limit():
    save("a.png", noise(shape=(10, 10)))
    assert [run_cli("minmax", "a.png", "--max-pixels", most)[0] for most in (99, 100)] == [1, 0]


def test_the_manual_states_every_limit():
    stated = re.findall(r"\| ([0-9,]+)( MiB)?", (ROOT / "docs/unattended.md").read_text())
    numbers = {int(number.replace(",", "")) << 20 * bool(unit) for number, unit in stated}
    assert {name for name, value in vars(limits).items() if name.isupper() and value not in numbers} == set()


def test_every_file_of_a_damaged_folder_is_accounted_for():
    chance, image = random.Random(1), noise(shape=(12, 17, 3))
    os.mkdir("in")
    for extension in ".png", ".jpg", ".ppm", ".pfm", ".tif", ".bmp":
        whole = cv2.imencode(extension, image.astype("f4") if extension == ".pfm" else image)[1].tobytes()
        for index in range(40):
            at = chance.randrange(chance.choice([40, len(whole)]))
            rest = chance.choice([b"", whole[at + 2 :], whole[at + 2 :], whole[at:]])
            Path(f"in/{index}{extension}").write_bytes(whole[:at] + chance.randbytes(2) + rest)
    command = "convert", "in", "--name", "{stem}_{ext}", "--format", "npy", "--max-pixels", 10**6, "-o", "out"
    status, stdout, stderr = run_cli(*command, "--json", "-q")
    found = records(stdout)
    failed = [record["input"] for record in found if record["status"] == "failed"]
    assert (status, len(found), len(os.listdir("out"))) == (1, 240, 240 - len(failed))
    assert [line.split(": ")[1] for line in stderr.splitlines() if ": warning: " not in line] == failed
