"""A list of files as people save it gives what a clean one does, or a message whose advice works."""

import numpy as np
import pytest

from tests.cli.runner import records, run_cli


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "a.npy", "s b.npy", "# c.npy":
        np.save(name, np.ones((2, 2)))


def listed(text):
    status, stdout, stderr = run_cli("minmax", "--files-from", "-", "--json", "-q", stdin=text.encode())
    return status, [each["input"] for each in records(stdout)], stderr


@pytest.mark.parametrize(
    "text",
    [
        '"a.npy"\r\n"s b.npy"\r\n',
        'sep=;\na.npy;;\n;;\n"s b.npy";\n',
        "# the first day\na.npy,\n#rest\n\n s b.npy \n",
        "```text\na.npy\ns b.npy\n```\n",
    ],
)
def test_what_is_around_the_paths_changes_nothing(text):
    assert listed(text) == (0, ["a.npy", "s b.npy"], "")


def test_a_name_that_looks_like_a_comment_is_not_lost():
    assert listed("# c.npy\n#gone.npy\n")[:2] == (1, ["# c.npy", "#gone.npy"])


@pytest.mark.parametrize(
    ("text", "cause", "mended"),
    [
        ("a.npy 3\n", "several columns", "a.npy\n"),
        ("path,label\na.npy,cat\n", "several columns", "a.npy\n"),
        ("File name\na.npy\n", "start it with #", "#File name\na.npy\n"),
    ],
)
def test_columns_and_a_title_are_named(text, cause, mended):
    status, _, stderr = listed(text)
    assert status == 1 and cause in stderr
    assert listed(mended) == (0, ["a.npy"], "")
