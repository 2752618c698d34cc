"""Help, the version and completion, when their output cannot be written."""

import os

import pytest

from tests.cli.runner import finish, start_cli

COMPLETING = {"_GPUPROC_COMPLETE": "bash_complete", "COMP_WORDS": "gpuproc p", "COMP_CWORD": "1"}
EACH = pytest.mark.parametrize(
    ("line", "variables"),
    [
        ("--help", {}),
        ("--version", {}),
        ("pyrdown --help", {}),
        ("pyrdown a.png + minmax --help", {}),
        ("makefilter -h", {}),
        ("info --help", {}),
        ("", COMPLETING),
        ("", {"_GPUPROC_COMPLETE": "zsh_source"}),
    ],
)
BUFFERED = {"PYTHONUNBUFFERED": ""}


@EACH
def test_a_full_disk_is_one_line(line, variables):
    with open("/dev/full", "w") as full:
        status, _, stderr = finish(start_cli(*line.split(), env=variables | BUFFERED, stdout=full))
    assert (status, stderr) == (3, "gpuproc: cannot write to standard output: No space left on device\n")


@EACH
def test_a_closed_pipe_is_quiet(line, variables):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        status, _, stderr = finish(start_cli(*line.split(), env=variables | BUFFERED, stdout=pipe))
    assert (status, stderr) == (141, "")


def test_no_arguments_is_a_usage_error_even_if_that_cannot_be_said():
    with open("/dev/full", "w") as full:
        assert finish(start_cli(stderr=full))[0] == 2
