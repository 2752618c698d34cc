"""Opening an image that goes with a sample's main one, and checking that it fits."""

import os
from dataclasses import replace

from gpuproc.codecs.base import ReadOptions
from gpuproc.codecs.image_file import ImageFile
from gpuproc.codecs.orientation import upright_to_stored
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from gpuproc.samples.geometry import IDENTITY, Geometry
from gpuproc.samples.sorts import Sort, ambiguous
from gpuproc.samples.table import Member, shared_key


def open_member(member: Member, options: ReadOptions) -> ImageFile:
    """--frame and --bands choose from the main image, so they are no advice for another member."""
    if member.role.window:
        options = replace(options, window=member.role.window[0])
    try:
        return ImageFile.open(member.path, options, member.entry)
    except InputError as error:
        if "--frame" in str(error) or "--bands" in str(error):
            raise InputError(f"{error}, in a gpuproc convert of its own", kind=error.kind) from None
        raise


def onto_grid(member: Member, file: ImageFile, main: ImageFile, warnings: list[str]) -> Geometry | None:
    """The geometry that puts this member on the main image, which was turned upright when it was read.

    None if the member is to be copied instead. Raises InputError if it does not fit.
    """
    role, spec, upright, orientation = (
        member.role,
        file.header.spec,
        main.header.spec,
        main.header.orientation,
    )
    if role.kind is None:
        if Sort.of(file.header) != Sort.of(main.header):
            sorts = {os.path.basename(each.path): Sort.of(each.header) for each in (main, file)}
            raise ambiguous(sorts, shared_key(list(sorts))).error
        return IDENTITY
    size, wanted = (spec.width, spec.height), (upright.width, upright.height)
    stored = wanted[::-1] if orientation >= 5 else wanted
    if orientation != 1 and file.header.orientation == 1 and size == stored:
        if stored != wanted:
            return Geometry.of(upright_to_stored(*stored, orientation))
        warnings.append(
            f"it was turned upright, and its {role.kind.name} is taken to have been made on the"
            " upright picture: if that was made on the stored one, give --no-orient"
        )
    if size == wanted or role.need is not None:
        return IDENTITY
    if role.may_be_copied:
        return None
    raise other_size(member, spec, upright)


def other_size(member: Member, spec: Spec, upright: Spec) -> InputError:
    return InputError(
        f"{member.path} is {spec.width} x {spec.height}, but the picture is {upright.width} x"
        f" {upright.height}: give a member of its size, or --with copy= to leave it as it is",
        kind="mismatch",
    )
