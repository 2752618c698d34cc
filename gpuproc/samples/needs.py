"""The members that a step asks for, such as a mask to measure under, or a calibration."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from gpuproc.io.sources.source import Source
from gpuproc.samples.kinds import Kind


class Need(NamedTuple):
    """The plan gives each sample this member, or fails the sample. An image is passed to the step's forms.

    find: takes an input's path and relative path, and gives its member or raises InputError. It is None if
        the step has read all that it needs.
    is_shared: every sample gets the same member.
    load: for a member that is not an image, turns its bytes into the value that `Step.bind` is given.
    for_input: takes that value and the input's path, and gives the value for this input.
    follows: an image of the input's size is moved as the earlier steps have moved the input.
    is_written: the member is written beside each output, after it has followed the whole chain.
    files: the files that the step has read already. No output may replace them.
    unpaired: takes all the inputs' paths and relative paths, and for a counterpart whether they are whole
        folders that were read without -r. It gives the paths of the members that have no input, each with the
        reason why that fails the run.
    is_view: it is the right view. It goes through every step as the input does, until one takes both.
    is_counterpart: it is the same file of another set. It is read as the input is, with the same frame and
        bands. Every image is then an input of its own, a mask too.
    field: the field that it is found as, in lower case. Such files are no inputs.
    """

    kind: Kind
    find: Callable[[str, str], Source] | None = None
    is_shared: bool = False
    load: Callable[[Source], Hashable] | None = None
    follows: bool = True
    is_written: bool = False
    files: tuple[str, ...] = ()
    unpaired: Callable[[Sequence[str], Sequence[str], bool], dict[str, str]] | None = None
    is_view: bool = False
    field: str | None = None
    is_counterpart: bool = False
    for_input: Callable[[Hashable, str], Hashable] | None = None
