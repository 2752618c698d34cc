"""What a Write order needs from a compressed source is read with the Read order, and travels with it.

A Write goes to any worker, which would otherwise have to unpack the row group or the stream again.
"""

from collections.abc import Sequence

from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from gpuproc.engine.plan.opening import blame
from gpuproc.engine.plan.route import Note
from gpuproc.io.sources.entries import Archive
from gpuproc.io.sources.entry_file import located
from gpuproc.resume.fingerprints import only_checksum
from gpuproc.samples.table import Sample, main_of


def carried(sample: Sample, files: Sequence[ImageFile], note: Note) -> Sample:
    """The sample with those members in memory. Of an image that is decoded, only the checksum is kept."""
    decoded = set() if note.keeps_pixels else {file.path for file in files}
    members = []
    for member in sample:
        if member.entry and isinstance(origin := member.entry.origin, Archive) and origin.needs_order:
            try:
                entry = located(member.entry)
            except InputError as error:
                raise blame(error, member.path, main_of(sample).path) from None
            member = member._replace(entry=only_checksum(entry) if member.path in decoded else entry)
        members.append(member)
    return tuple(members)
