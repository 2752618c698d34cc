"""Files as editors, spreadsheets and people save them give the clean result, or name what is unclear."""

import re

import numpy as np
import pytest
import yaml

from gpuproc.core.errors import InputError
from tests.stereo.rigs import PIXEL, RIG, TEXT_FILES, assert_gives, row, table

Q = table(RIG.q())


def commented(text):
    head, _, rest = text.partition("\n")
    comment = "<!-- Q = 1 2 3 -->" if text.startswith("<") else "# Q = 1 2 3"
    return f"{head}\n{comment}\n{rest}\n{comment}\n"


SAVED = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "latin-1 title": lambda text: f"Kalibrierung für Gerät\n{text}".encode("latin-1"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n\n" + text.replace("\n", "\n\n"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "no last newline": str.rstrip,
    "tabs": lambda text: re.sub(r"(?<=[\d,:]) (?=[-\d\[])", "\t", text),
    "tab indents": lambda text: re.sub(r"(?m)^ +", lambda indent: "\t" * len(indent[0]), text),
    "commas": lambda text: re.sub(r"(?<=\d) (?=-?\d)", ", ", text),
    "title": lambda text: f"Stereo rig 2, calibrated in the lab\n{text}",
    "dated title": lambda text: f"2024-05-01 stereo rig\n\n{text}",
    "title with a colon": lambda text: f"Calibration: front rig\n{text}",
    "comments": commented,
    "code fence": lambda text: f"```yaml\n{text}\n```\n",
    "lower case": lambda text: re.sub(r"\b[PQRS]\w*", lambda name: name[0].lower(), text),
    "upper case": lambda text: re.sub(
        r"\b(?:cam\d|doffs|baseline|P_rect\w+|\w+trinsic|f[xy]|\w+_matrix|data|rows)\b",
        lambda name: name[0].upper(),
        text,
    ),
}


@pytest.mark.parametrize("change", SAVED)
@pytest.mark.parametrize("kind", TEXT_FILES)
def test_saving_changes_nothing(load, kind, change):
    calibration = load(SAVED[change](TEXT_FILES[kind]))
    assert_gives(calibration, RIG.point(*PIXEL))
    assert calibration == load(TEXT_FILES[kind])


TYPED = {
    "one line": row(RIG.q()),
    "one column": row(RIG.q(), "\n"),
    "semicolons and decimal commas": table(RIG.q(), ";").replace(".", ","),
    "quoted cells": re.sub(r"[^,\n]+", r'"\g<0>"', table(RIG.q(), ",")),
    "header row": "a,b,c,d\n" + table(RIG.q(), ","),
    "empty rows": ",,,\n" + table(RIG.q(), ",") + ",,,\n",
    "typographic minus": Q.replace("-", "\N{MINUS SIGN}"),
    "name above": "Q\n" + Q,
    "name beside": "Q = " + Q,
    "matlab": "% rig\nQ = [" + Q.replace("\n", ";\n") + "];",
    "numpy print": np.array2string(RIG.q(), precision=12),
    "tuples": str(tuple(map(tuple, RIG.q().tolist()))),
    "pyyaml": yaml.dump({"Q": RIG.q().tolist()}),
    "cityscapes as yaml": yaml.dump(yaml.safe_load(RIG.cityscapes())),
    "json with a last comma": RIG.cityscapes().replace("\n    }", ",\n    }"),
    "middlebury over lines": RIG.middlebury().replace("; ", ";\n      "),
    "kitti over lines": re.sub(r"((?: \S+){4})", "\n\\1", RIG.kitti()),
    "spaces round equals": RIG.middlebury().replace("=", " = "),
}


@pytest.mark.parametrize("form", TYPED)
def test_ways_to_write_a_matrix(load, form):
    assert_gives(load(TYPED[form]), RIG.point(*PIXEL))


UNCLEAR = {
    "accounting negative": (Q.replace("-310.5", "(310.5)"), r"'\(310.5\)', which a spreadsheet may mean"),
    "trailing minus": (Q.replace("-310.5", "310.5-"), "'310.5-', which is not a finite number"),
    "first cell": ("NaN" + Q[3:], "'NaN', which is not a finite number"),
    "first cell in words": ("n/a" + Q[3:], "'n/a', which is not a finite number"),
    "empty cell": (table(RIG.q(), ",")[3:], "holds 15 numbers.*an empty cell"),
    "thousands": (Q.replace("700.5", "1,700.5"), "holds 17 numbers.*thousands separator"),
    "thousands or decimals": (RIG.middlebury().replace("=0.1", "=193,001"), "decimals or thousands"),
    "unit": (RIG.middlebury().replace("=0.1", "=10 cm"), "baseline holds 'cm'"),
    "pandas": (
        ",0,1,2,3\n" + table(np.c_[np.arange(4), RIG.q()], ","),
        "has numbered rows and columns",
    ),
}


@pytest.mark.parametrize("form", UNCLEAR)
def test_what_is_unclear_is_not_guessed(load, form):
    text, cause = UNCLEAR[form]
    with pytest.raises(InputError, match=cause):
        load(text)
