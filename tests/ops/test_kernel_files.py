import io
import os
import random
import zipfile

import cv2
import numpy as np
import pytest
import tifffile

from gpuproc.core.errors import InputError
from gpuproc.ops.filter.kernel_files import load_kernels, parse_kernels

KERNEL = np.random.default_rng(0).normal(size=(3, 4)).astype("f4")
BANK = {"wide": KERNEL, "line_theta=22.5": np.array([[1, -2, 1]])}


def saved(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def zipped(entries, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in entries.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return file.getvalue()


NPY = saved(np.save, KERNEL)
KERNEL_FILES = {
    "npy": NPY,
    "npy, by columns": saved(np.save, np.asfortranarray(KERNEL)),
    "npy, big-endian doubles": saved(np.save, KERNEL.astype(">f8")),
    "npy, version 2": saved(np.lib.format.write_array, KERNEL, (2, 0)),
    "tiff": saved(tifffile.imwrite, KERNEL, photometric="minisblack"),
    "tiff, deflated": saved(tifffile.imwrite, KERNEL, photometric="minisblack", compression="zlib"),
    "pfm": cv2.imencode(".pfm", KERNEL)[1].tobytes(),
    "text": saved(np.savetxt, KERNEL),
    "csv": saved(np.savetxt, KERNEL, delimiter=",", newline="\r\n", header="A title", comments=""),
}


@pytest.mark.parametrize("data", KERNEL_FILES.values(), ids=KERNEL_FILES)
def test_a_kernel_is_known_by_its_content(tmp_path, data):
    (path := tmp_path / "KERNEL.DAT").write_bytes(data)
    np.testing.assert_array_equal(load_kernels(path), KERNEL)


def test_one_axis_is_a_row():
    assert parse_kernels(saved(np.save, np.array([1, 2, 1], "u1"))).tolist() == [[1, 2, 1]]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_bank_keeps_its_names_and_their_order(save):
    bank = parse_kernels(saved(save, **BANK))
    assert list(bank) == list(BANK)
    np.testing.assert_equal(bank, BANK)


REFUSED = {
    "real numbers of up to 64 bits, not object": saved(np.save, np.array([{}])),
    "not complex": saved(np.save, KERNEL * 1j),
    "one or two axes": saved(np.save, np.ones((2, 3, 3))),
    r"got shape \(2, 2, 3\)": saved(tifffile.imwrite, np.ones((2, 2, 3), "u1")),
    "is cut short": NPY[:-1],
    "goes on after": NPY + NPY,
    "header is damaged": NPY.replace(b"shape", b"sh)pe"),
    r"bad: the tap at \(1, 0\) is nan": saved(np.savez, good=KERNEL, bad=[1, np.nan]),
    "1 to 1024 kernels; got 0": zipped({}),
    "archive is damaged, cut short": zipped({"a.npy": NPY})[:-30],
    "archive is damaged": zipped({"a.npy": NPY}).replace(KERNEL.tobytes(), (-KERNEL).tobytes()),
    "holds 'xl/workbook.xml'": zipped({"xl/workbook.xml": ""}),
    "cannot name a kernel": zipped({"../a.npy": NPY}),
    "two kernels are named": zipped({"a.npy": NPY, "A.npy": NPY}),
    "compression method": zipped({"a.npy": NPY}, zipfile.ZIP_BZIP2),
    "not a kernel file": cv2.imencode(".png", np.ones((3, 3), "u1"))[1].tobytes(),
}


@pytest.mark.parametrize(("cause", "data"), REFUSED.items(), ids=REFUSED)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, cause, data):
    (path := tmp_path / "kernel").write_bytes(data)
    with pytest.raises(InputError, match=cause) as refusal:
        load_kernels(path)
    assert str(refusal.value).startswith(f"{path}: ")


def test_a_damaged_directory_does_not_hide_a_kernel():
    data = bytearray(saved(np.savez, **BANK))
    data[data.index(b"PK\x01\x02") + 32] = 255  # the first entry's comment now covers the second entry
    with pytest.raises(InputError, match="damaged"):
        parse_kernels(bytes(data))


def test_what_is_not_a_file_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in ("pipe", "not a regular file"), (".", "not a regular file"), ("gone", "No such file"):
        with pytest.raises(InputError, match=cause):
            load_kernels(tmp_path / name)


_SPLINTERS = [
    *(bytes([byte]) for byte in b"\0\xff\n\r\t ,;\"'#%/.-+e()[]{}"),
    *(word.encode() for word in ("nan", "1e999", "9" * 20, "\ufeff", "\u2212", "\u0131nf", "\u0663", "True")),
    *(b"\xff\xff\xff\x7f", b"\xff\xfe", b"PK\x01\x02"),
]


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        at, splinter = chance.randint(0, len(data)), chance.choice([*_SPLINTERS, *[chance.randbytes(1)] * 20])
        match chance.randrange(8):
            case 0:
                del data[at : at + chance.choice([1, 2, 16, len(data)])]
            case 1:
                data[at:at] = data[chance.randint(0, at) : at]
            case 2 | 3:
                data[at:at] = splinter
            case _:
                data[at : at + len(splinter)] = splinter
    return bytes(data)


@pytest.mark.filterwarnings("error")
def test_fuzz_a_damaged_file_gives_usable_kernels_or_one_line():
    """Set GPUPROC_FUZZ_CASES for a longer run."""
    entries = {f"{name}.npy": saved(np.save, kernel) for name, kernel in BANK.items()}
    archives = [zipped(entries, method) for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)]
    originals = [*KERNEL_FILES.values(), *archives, b"Edges\n-1;0,5;1\n-2;0;2 # row\n", b"1,2\n3,4\n"]
    endings = set()
    for seed in range(int(os.environ.get("GPUPROC_FUZZ_CASES", 3000))):
        chance = random.Random(seed)
        original = chance.choice(originals)
        try:
            read = parse_kernels(damaged(original, chance))
        except InputError as refusal:
            assert str(refusal).isprintable() and 0 < len(str(refusal)) < 400, seed
            endings.add("refused")
            continue
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        endings.add("read")
        for kernel in read.values() if isinstance(read, dict) else [read]:
            assert kernel.ndim == 2 and 0 < min(kernel.shape) <= max(kernel.shape) <= 1023, seed
            assert np.isfinite(kernel.astype("f4")).all(), seed
        if original in archives:
            np.testing.assert_equal(read, BANK, f"seed {seed}")
    assert endings == {"read", "refused"}
