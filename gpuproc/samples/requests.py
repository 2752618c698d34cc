"""The further members that the user asks for: `--with KIND=SOURCE`, or `members=` in Python."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from gpuproc.choices import ENCODINGS, KINDS
from gpuproc.core.errors import UsageError
from gpuproc.io.archives.contents import without_archive_ending
from gpuproc.io.find.columns import InputGroup
from gpuproc.io.find.places import Places
from gpuproc.samples.annotations import COCO, EXTENSIONS
from gpuproc.samples.kinds import BOXES, CALIBRATION, COLUMN_FORMS, COPY, DEPTH, DISPARITY, FORMS, MASK, Kind
from gpuproc.stereo.encoding import Encoding

if TYPE_CHECKING:
    from gpuproc.samples.annotations.coco_set import CocoSet
    from gpuproc.samples.pairing import Pairing

PICTURES_FOLDER = "images"

Members = Mapping[str, Any] | Iterable[tuple[str, Any]]


class MemberRequest(NamedTuple):
    """`folder` is where in the output folder its files go, and `word` names its field in an archive.

    A source that is itself a field has neither, and is written beside its picture. `text` is the kind as
    the user gave it. `coco` is set if the source is the COCO file of a whole set.
    """

    kind: Kind
    pairing: "Pairing"
    text: str
    folder: str | None = None
    word: str | None = None
    coco: "CocoSet | None" = None

    @property
    def coco_name(self) -> str:
        """The name of the COCO file in the output folder."""
        return f"{self.folder}.json" if self.folder == BOXES else os.path.basename(self.pairing.location)


def member_requests(members: Members | None) -> list[MemberRequest]:
    """Raises UsageError for a kind or a source that cannot work."""
    if not members:
        return []
    from gpuproc.samples.pairing import Pairing

    requests: list[MemberRequest] = []
    try:
        pairs = [
            (str(kind), given)
            for kind, given in (members.items() if isinstance(members, Mapping) else members or ())
        ]
    except (TypeError, ValueError):
        raise UsageError(
            f'members maps kinds to sources, such as {{"mask": "masks/"}}; got {members!r}'
        ) from None
    for text, given in pairs:
        kind = parse_kind(text)
        for source in given if isinstance(given, list | tuple) else [given]:
            if not isinstance(source, str | os.PathLike) or not os.fspath(source):
                raise UsageError(f"--with {text}= needs a folder, an archive, a file or a field such as .txt")
            pairing = Pairing(os.fspath(source), kind.name, f"--with {text}=")
            if kind.name == BOXES and pairing.field and not pairing.field.endswith(EXTENSIONS):
                raise UsageError(f"--with {text}={source}: a field of boxes ends in .txt, .xml or .json")
            if kind.form in COLUMN_FORMS and not (pairing.field or "").endswith(COCO):
                raise UsageError(
                    f"--with {text}= is for a field of JSON, such as .objects.json; got {source}"
                )
            if any(pairing.location == each.pairing.location for each in requests):
                raise UsageError(f"--with names {pairing.location} twice")
            coco = _coco_set(pairing) if kind.name == BOXES and pairing.is_shared else None
            requests.append(MemberRequest(kind, pairing, text.strip().lower(), coco=coco))
    return _with_names(requests)


def outside_sources(
    groups: list[InputGroup], requests: Sequence[MemberRequest], places: Places
) -> list[InputGroup]:
    """The groups, less those inside a folder that holds other members. `-r` may have reached it."""
    sources = tuple(places.place(each.pairing.location) + "/" for each in requests if each.pairing.is_folder)
    if not sources:
        return groups
    return [group for group in groups if not (places.place(group.folder) + "/").startswith(sources)] or groups


def parse_kind(text: str) -> Kind:
    """Such as "mask", "disparity:kitti" or "depth:5000"."""
    name, colon, stored = text.strip().lower().partition(":")
    if name not in (*KINDS, BOXES, CALIBRATION, COPY):
        raise UsageError(
            f"unknown kind {name!r} in --with: choose from {', '.join(KINDS)}, {BOXES}, {CALIBRATION}, {COPY}"
        )
    if not colon:
        return Kind(name, extension=".yml") if name == CALIBRATION else Kind.named(name)
    if name == BOXES:
        if stored not in FORMS:
            raise UsageError(f"--with {text}: after the colon comes one of {', '.join(FORMS)}")
        return Kind(BOXES, form=stored)
    if name not in (DEPTH, DISPARITY):
        raise UsageError(f"--with {text}: only depth and disparity take an encoding or a scale")
    if stored in ENCODINGS:
        return Kind.named(name, stored)
    try:
        scale = float(stored)
    except ValueError:
        raise UsageError(
            f"--with {text}: after the colon comes a scale, or one of {', '.join(ENCODINGS)}"
        ) from None
    return Kind.named(name, Encoding(scale))


def _coco_set(pairing: "Pairing") -> "CocoSet | None":
    """None for a file of YOLO text or VOC XML, which is then that of every sample."""
    from gpuproc.samples.annotations.coco_set import CocoSet

    extension = os.path.splitext(pairing.location)[1].lower()
    if extension not in EXTENSIONS:
        raise UsageError(
            f"{pairing.flag}{pairing.location}: give a COCO file that ends in .json, a folder or an archive"
            " of annotations, or one of the fields .txt, .xml and .json"
        )
    return CocoSet(pairing.find("", "")) if extension == COCO else None


def _with_names(requests: list[MemberRequest]) -> list[MemberRequest]:
    own = [None if each.pairing.field else _own_name(each.pairing) for each in requests]
    uses, kinds = Counter([PICTURES_FOLDER, *own]), Counter(each.kind.name for each in requests)
    named = []
    for request, name in zip(requests, own, strict=True):
        if name is not None:
            kind = request.kind.name
            if uses[name] > 1 and kinds[kind] > 1:
                raise UsageError(
                    f"two sources of {kind} would both be written to {name}/: rename one, or link to it"
                )
            folder = name if uses[name] == 1 else kind
            request = request._replace(folder=folder, word=_word(kind, name, is_only=kinds[kind] == 1))
        named.append(request)
    return named


def _word(kind: str, name: str, is_only: bool) -> str:
    """A field that is named after its kind is recognised when the archive is read again."""
    own = name.replace(".", "_")
    if kind == COPY and is_only:
        return ""
    if kind in (MASK, DEPTH, DISPARITY, CALIBRATION, BOXES):
        return kind if is_only else f"{kind}_{own}"
    return own


def _own_name(pairing: "Pairing") -> str:
    name = os.path.basename(os.path.abspath(pairing.location))
    return without_archive_ending(name) if pairing.is_folder else os.path.splitext(name)[0]
