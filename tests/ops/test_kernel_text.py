import io

import numpy as np
import pytest

from gpuproc.core.errors import InputError
from gpuproc.ops.filter.kernel_text import parse_text

TAPS = [[-0.25, 0, 1.5], [2, 1e-5, -3]]
CLEAN = "-0.25,0,1.5\n2,1e-05,-3\n"

SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "no-break spaces": CLEAN.replace(",", "\xa0"),
    "commas and spaces": CLEAN.replace(",", ", "),
    "commas and tabs": CLEAN.replace(",", ",\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "decimal commas": "-0,25;0;1,5\n2;1e-05;-3\n",
    "decimal commas and tabs": "-0,25\t0\t1,5\n2\t1,00E-05\t-3\n",
    "quoted decimal commas": '"-0,25",0,"1,5"\n2,1e-05,-3\n',
    "quotes": '"-0.25","0","1.5"\n"2","1e-05","-3"\n',
    "upper case": CLEAN.upper(),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "full-width forms": "\uff0d\uff10\uff0e\uff12\uff15\uff0c0,1.5\n2,1e-05,-3\n",
    "signs and bare points": "-.25,+0.,+1.5\n2.,.1e-4,-3\n",
    "title": "Edge kernel, 3x2\n\n" + CLEAN,
    "title with a size": "3x2 edges\n" + CLEAN,
    "header": "left,centre,right\n" + CLEAN,
    "comments": "# 2 3\n% 1\n-0.25,0,1.5 # top\n// 1 2 3\n2,1e-05,-3\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "margins of a sheet": ",,,,\n,Edges,,,\n,-0.25,0,1.5,\n,2,1e-05,-3,\n,,,,\n",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_however_it_was_saved_it_is_the_same_kernel(text):
    assert parse_text(text.encode()).tolist() == TAPS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_windows_encodings(encoding):
    assert parse_text(f"Größe\n{CLEAN}".encode(encoding)).tolist() == TAPS


@pytest.mark.parametrize("delimiter", [" ", ",", "\t", ";"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (4, 1), (2, 2), (3, 5)])
def test_what_numpy_saves(delimiter, shape):
    kernel, file = np.random.default_rng(0).normal(size=shape), io.BytesIO()
    np.savetxt(file, kernel, delimiter=delimiter, header="1 kernel")
    np.testing.assert_array_equal(parse_text(file.getvalue()), kernel)


@pytest.mark.parametrize("kernel", [[[0, 1, 0], [1, -4, 1], [0, 1, 0]], [[1, 0], [0, -1]], [[1, 2, 1]]])
def test_common_whole_number_kernels_raise_no_doubt(kernel):
    assert parse_text("\n".join(",".join(map(str, row)) for row in kernel).encode()).tolist() == kernel


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no row of numbers"),
        ("Sobel\n", "line 1 starts with 'Sobel'"),
        ("\x89PNG\0", "not a kernel file"),
        ("1,2,3\n4,5\n", "line 2 has 2 values, and line 1 has 3"),
        ("3 3\n1 2 1\n2 4 2\n1 2 1\n", "line 2 has 3 values"),
        ("1,,3\n4,5,6\n", "line 1 has an empty cell"),
        (",0.5,0.25\n", "line 1 has an empty cell"),
        ("about 1\t2\n3\t4\n", "'about' is not a number"),
        ("10\u00b2,1\n", "is not a number"),
        ("1,NaN\n", "must be finite"),
        ("1,1e39\n", "fit float32"),
        ("1,2,\u0131nf\n", "is not a number"),
        ("#REF!,2,3\n4,5,6\n", "'#REF!' is not a number"),
        ("l,2,1\n2,4,2\n", "'l' is not a number"),
        ("x,2\n2,4\n", "mixes words and numbers"),
        ("1/4 1/2 1/4\n1 2 1\n", "'1/4' is not a number"),
        ("[[1, 2],\n [3, 4]]\n", "is not a number"),
        ("1 2 1; 2 4 2\n", "'1 2 1' is not a number"),
        ("0,25 0,5 0,25\n", "is not a number"),
        ("0,25\n0,5\n0,25\n", "decimal comma"),
        ("1,000;2,500\n3;4\n", "ambiguous"),
        ("1,2;3,4\n", "ambiguous"),
        ("0,5;0.25\n", "ambiguous"),
        ("0,1,2\n0.25,0.5,0.25\n", "column numbers"),
        (",0,1\n0,0.5,0.5\n1,0.5,0.5\n", "empty cell"),
        (",a,b\n0,0.5,0.5\n1,0.5,0.5\n", "row numbers"),
        ("first:\n1 2\nsecond:\n3 4\n", "holds one kernel"),
        ("1," * 1024, "limit of 1023"),
        ("1\n" * 1024, "limit of 1023"),
        ("\n" * 9000, "too much text"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_what_is_wrong_or_ambiguous_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_text(text.encode())
