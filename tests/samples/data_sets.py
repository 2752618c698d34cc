"""Small data sets, written and read by other libraries."""

import io
import re
import shlex
import tarfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from tests.cli.archives import write_tar
from tests.cli.runner import records, run_cli

IDS = {0, 7, 20}
GPS, ORIENTATION = 0x8825, 0x0112


def photo(seed=0, shape=(32, 48, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def mask(seed=0, shape=(32, 48)):
    return np.random.default_rng(seed).choice(sorted(IDS), shape).astype(np.uint8)


def depth(seed=0, shape=(32, 48)):
    return np.random.default_rng(seed).choice([0, 1000, 5000], shape).astype(np.uint16)


def ids(image):
    return set(np.unique(image).tolist())


def halved(image):
    """The nearest pixels, as Pillow takes them."""
    return image[1::2, 1::2]


def jpeg(image, orientation=1, **options):
    """A photograph with a GPS position."""
    exif, file = Image.Exif(), io.BytesIO()
    exif[ORIENTATION], exif[GPS] = orientation, {1: "N", 2: (48.0, 51.0, 30.0)}
    Image.fromarray(image).save(file, "JPEG", exif=exif, **options)
    assert has_gps(file.getvalue())
    return file.getvalue()


def has_gps(data):
    return bool(Image.open(io.BytesIO(data)).getexif().get_ifd(GPS))


def palette_png(image):
    picture, file = Image.fromarray(image), io.BytesIO()
    picture.putpalette(photo(1, 768).tobytes())
    picture.save(file, "PNG")
    return file.getvalue()


def encoded(name, content):
    if not isinstance(content, np.ndarray):
        return content.encode() if isinstance(content, str) else content
    if name.endswith(".npy"):
        np.save(file := io.BytesIO(), content)
        return file.getvalue()
    return cv2.imencode(Path(name).suffix, content)[1].tobytes()


def decoded(data):
    """The stored values. A palette image gives its ids."""
    if data.startswith(b"\x93NUMPY"):
        return np.load(io.BytesIO(data))
    if data.startswith(b"\x89PNG") and data[25] == 3:
        return np.array(Image.open(io.BytesIO(data)))
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)


def write(place, files):
    """Fill a folder or a tar with arrays, text or bytes, by name. Returns the bytes by name."""
    files = {name: encoded(name, content) for name, content in files.items()}
    if str(place).endswith(".tar"):
        write_tar(place, files)
        return files
    for name, data in files.items():
        Path(place, name).parent.mkdir(parents=True, exist_ok=True)
        Path(place, name).write_bytes(data)
    return files


def read(place):
    """The bytes by name of a tar's members, or of the files below a folder that are not hidden."""
    if str(place).endswith(".tar"):
        with tarfile.open(place) as archive:
            members = [(member.name, archive.extractfile(member).read()) for member in archive]
        assert len(dict(members)) == len(members)
        return dict(members)
    paths = sorted(path for path in Path(place).rglob("*") if path.is_file() and path.name[0] != ".")
    return {str(path.relative_to(place)): path.read_bytes() for path in paths}


def image_at(path):
    return decoded(Path(path).read_bytes())


def attempt(line):
    return run_cli(*shlex.split(line))


def do(line):
    """The stdout of a command that must succeed with no warning."""
    status, stdout, stderr = attempt(line)
    assert status == 0 and "warning" not in stderr, stderr
    return stdout


def reported(line):
    return records(do(f"{line} --json"))


def refused(line):
    """The one line of a command that must be refused before it changes anything."""
    before = read("."), set(Path().rglob("*"))
    status, stdout, stderr = attempt(line)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1), stderr
    assert (read("."), set(Path().rglob("*"))) == before
    return stderr


def failed(line):
    """The stderr of a command in which some samples must fail."""
    status, _, stderr = attempt(line)
    assert status == 1, stderr
    return stderr


def advised(message):
    """The --with options that a message gives."""
    options = re.findall(r"--with \w+=[^\s,;)]+", message)
    assert options, message
    return " ".join(dict.fromkeys(options))
