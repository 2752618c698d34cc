"""From what the user named to the samples of a run. Everything that can be refused early is refused here."""

import itertools
import os
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

from gpuproc.codecs import READABLE_EXTENSIONS, format_for
from gpuproc.codecs.registry import LOSSY_EXTENSIONS, UNWRITTEN_EXTENSIONS, starts_like_an_image
from gpuproc.core.errors import UsageError
from gpuproc.core.names import is_open
from gpuproc.core.records import record
from gpuproc.engine.plan.calibrating import writes_each_calibration
from gpuproc.engine.settings import Settings
from gpuproc.io.find.braces import with_braces_expanded
from gpuproc.io.find.catalog import Catalog
from gpuproc.io.find.columns import InputGroup, OutputGroup, PathColumn
from gpuproc.io.find.inputs import find_inputs
from gpuproc.io.find.members import leads_into_a_table
from gpuproc.io.find.passed_over import PassedOver
from gpuproc.io.find.places import Places
from gpuproc.io.output.guards import refuse_collisions, refuse_overwriting
from gpuproc.io.output.naming import Naming
from gpuproc.io.sources.entries import Entries
from gpuproc.ops.chains.chain import Chain
from gpuproc.samples.blocks import refuse_scattered
from gpuproc.samples.gathering import Gatherer, Rules
from gpuproc.samples.kinds import BOXES, CALIBRATION, CLOUD, MASK, UNKNOWN
from gpuproc.samples.mirrored import mirrored_samples
from gpuproc.samples.outputs import outputs_by_folder, refuse_packed_twice
from gpuproc.samples.packs import packed
from gpuproc.samples.regular import regular_samples
from gpuproc.samples.requests import MemberRequest, outside_sources
from gpuproc.samples.table import Samples

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


class Destination(Naming):
    """Where outputs go: -o, --format, --name and --pack, checked against the formats that can be written."""

    def __init__(
        self, location: str, format: str | None = None, name: str | None = None, pack: int | None = None
    ) -> None:
        if pack is not None and not (isinstance(pack, Integral) and pack >= 1):
            raise UsageError(f"pack is a whole number from 1 up; got {pack!r}")
        type_of = lambda path: format_for(path).name  # noqa: E731
        super().__init__(location, format, name, type_of, pack, UNWRITTEN_EXTENSIONS, LOSSY_EXTENSIONS)


@record
class Selection:
    """Which files are inputs, what goes with each, and in what order. `seed` is None for no shuffling."""

    recursive: bool = False
    include: str | Sequence[str] = ()
    listed: Sequence[str] = ()
    keep_repeats: bool = False
    all_frames: bool = False
    members: Sequence[MemberRequest] = ()
    classes: bool = False
    seed: int | None = None
    # How the files will be read, for a plan that needs their headers.
    settings: Settings | None = None


def seed_for(shuffle: bool, seed: int | None) -> int | None:
    if seed is not None and not shuffle:
        raise UsageError("--seed needs --shuffle")
    if seed is not None and not (isinstance(seed, Integral) and 0 <= int(seed) < 1 << 64):
        raise UsageError(f"seed is a whole number from 0 up, within 64 bits; got {seed!r}")
    return int(seed or 0) if shuffle else None


class Plan(NamedTuple):
    """`classes` is the path and the content of the file that names them."""

    samples: Samples
    passed_over: PassedOver
    classes: tuple[str, bytes] | None = None


def plan(
    inputs: Paths,
    chain: Chain,
    destination: Destination | None,
    selection: Selection,
    also_read: Sequence[str] = (),
    also_written: Sequence[str] = (),
) -> Plan:
    """Raises UsageError if an output would replace an input or another output.

    `also_read` and `also_written` are the run's other files, such as a list of inputs.
    """
    _check(chain, destination, selection)
    arguments = list(map(os.fsdecode, [inputs] if isinstance(inputs, str | os.PathLike) else inputs))
    arguments, places, passed_over = with_braces_expanded(arguments), Places(), PassedOver()
    needs, listing = [need for _, need in chain.needs], None
    asks_for_more = (
        selection.classes
        or selection.all_frames
        or is_open(chain.suffixes)
        or any(need.find for need in needs)
        or writes_each_calibration(chain, destination)
    )
    abridges = _are_rows_alike(chain, destination, selection)
    abridges &= not leads_into_a_table([*arguments, *selection.listed])
    catalog = Catalog(READABLE_EXTENSIONS, starts_like_an_image, abridges)
    for request in selection.members:
        if request.pairing.field:  # It lies in the inputs' own archives, which are then listed only once.
            request.pairing.catalog = catalog
    is_packed = destination is not None and destination.is_packed
    groups = find_inputs(
        arguments,
        catalog,
        places,
        passed_over,
        listed=selection.listed,
        recursive=selection.recursive,
        include=[selection.include] if isinstance(selection.include, str) else selection.include,
        output_folder=None if destination is None else destination.location,
        keep_repeats=selection.keep_repeats,
        takes_all=is_packed,
    )
    groups = outside_sources(groups, selection.members, places)
    gatherer = Gatherer(groups, catalog, _rules(chain, destination, selection), passed_over)
    is_plain, suffixes = gatherer.finds_only_lone_files and not asks_for_more, chain.suffixes
    if is_plain and not selection.members:
        is_lossless = chain.made.takes_nearest
        outputs = destination.outputs(groups, chain.made.extension, is_lossless) if destination else []
        samples = _lone_samples(groups, outputs)
    elif (
        is_plain
        and destination
        and (found := mirrored_samples(groups, selection.members, destination, chain.made, places))
    ):
        samples, outputs = found
    elif not (destination or asks_for_more) and (
        regular := regular_samples(groups, selection.members, catalog, passed_over)
    ):
        samples, outputs = regular, []
    else:
        from gpuproc.engine.plan.assembling import assembled  # Most runs need not wait for its imports.

        samples, listing = assembled(
            gatherer, groups, arguments, chain, destination, selection, places, passed_over
        )
        outputs, suffixes = [] if is_packed else outputs_by_folder(samples, chain.suffixes), ("",)
        also_written = [*also_written, listing[0]] if listing else also_written
    read = itertools.chain(also_read, samples.other_files(), *(need.files for need in needs))
    if catalog.tables:
        from gpuproc.samples import rows

        if destination is not None and chain.moves_pixels:
            rows.refuse_stale_columns(samples, catalog.tables)
        if destination is not None and not listing:
            listing = rows.class_list(catalog.tables, destination)
            also_written = [*also_written, listing[0]] if listing else also_written
        if abridges:
            root = "" if destination is None or is_packed else os.path.join(destination.location, "")
            samples = rows.with_all_rows(samples, catalog.tables, root, passed_over)
        if abridges and outputs and not is_packed:
            flat = rows.flat_outputs(samples) if chain.suffixes == ("",) else None
            outputs, suffixes = flat or outputs_by_folder(samples, chain.suffixes), ("",)
    refuse_scattered(samples)
    if destination is not None and is_packed:
        refuse_packed_twice(samples, chain.suffixes)
        layout = None
        if destination.is_table:
            from gpuproc.samples.table_layout import TableLayout

            classes = listing[1].decode(errors="replace").split("\n")[:-1] if listing else []
            layout = TableLayout(samples, catalog.tables, classes)
        samples = packed(samples, destination, selection.seed, layout)
        outputs, also_written = [], [*also_written, *(pack.path for pack in samples.packs)]
    if outputs or also_written:
        read = itertools.chain(read, catalog.archive_paths)
        on_disk = [group for group in groups if group.entries is None]
        refuse_overwriting(on_disk, read, outputs, suffixes, also_written, places)
        refuse_collisions(outputs, suffixes, also_written, places)
    return Plan(samples, passed_over, listing)


def _check(chain: Chain, destination: Destination | None, selection: Selection) -> None:
    if destination is not None and not chain.makes_images:
        raise UsageError("the steps only measure, so there is nothing to write: leave the output out")
    for at, need in chain.needs:
        if need.is_written and (destination is None or chain.made.name == CLOUD):
            raise UsageError(
                f"--calib of {chain.steps[at].name} writes a file beside each image, and this run writes no"
                " image: leave it out there"
            )
    if (destination is None or chain.made.name == CLOUD) and any(
        each.kind.name == CALIBRATION for each in selection.members
    ):
        raise UsageError("--with calibration= writes a file for each image, and this run writes no image")
    if not (chain.makes_images or chain.ends_in_images) and any(
        not each.pairing.field for each in selection.members
    ):
        raise UsageError(
            "--with adds members to the outputs, and this run has none; to measure under a mask, give --mask"
        )
    if chain.remaps and any(each.kind.name == BOXES for each in selection.members):
        raise UsageError(
            "boxes cannot follow a lens, which bends straight lines: annotate the new frames, or take the"
            " objects along as masks"
        )
    if selection.seed is not None and not (destination and destination.is_packed):
        raise UsageError("--shuffle mixes the samples of archives: give --pack, or -o NAME.tar")
    if selection.classes and destination is None:
        raise UsageError("--classes needs an output")
    if destination is None:
        return
    if destination.is_file and (selection.members or selection.classes or chain.makes_pairs):
        raise UsageError(
            f"-o {destination.location} names one file, and each sample has several: give a folder"
        )
    if chain.made.name == MASK and not chain.made.is_inferred and destination.extension in LOSSY_EXTENSIONS:
        label = format_for(destination.extension).label
        raise UsageError(f"{label} would change the ids of a mask: write a type that loses nothing")


def _are_rows_alike(chain: Chain, destination: Destination | None, selection: Selection) -> bool:
    """True if the rows of a Parquet file that have the same fields are planned alike, but for their keys."""
    return not (
        selection.include
        or is_open(chain.suffixes)
        or selection.classes
        or selection.all_frames
        or any(not each.pairing.field or each.kind.name == BOXES for each in selection.members)
        or any(need.find for _, need in chain.needs)
        or writes_each_calibration(chain, destination)
        or (destination is not None and (destination.name or destination.is_file))
    )


def _rules(chain: Chain, destination: Destination | None, selection: Selection) -> Rules:
    writes = destination is not None and not destination.is_file
    # Each view has a lens of its own.
    pairs_each_image = chain.remaps or any(need.find and not need.is_written for _, need in chain.needs)
    fields = [*(each.pairing.field for each in selection.members), *(need.field for _, need in chain.needs)]
    return Rules(
        fields=tuple(filter(None, fields)),
        writes=writes,
        packs=destination is not None and destination.is_packed,
        writes_images=destination is not None and chain.made.name != CLOUD,
        keeps_views_together=writes and not (chain.measuring or chain.needs_survey or pairs_each_image),
        deals_out=selection.seed is not None or bool(destination and destination.pack),
        knows_kind=chain.kind.name != UNKNOWN,
        moves_pixels=chain.moves_pixels and chain.made.name != CLOUD,
        takes_each_image=any(need.is_counterpart for _, need in chain.needs),
        splits_types=destination is not None and "{ext}" in (destination.name or ""),
    )


def _lone_samples(groups: list[InputGroup], outputs: list[OutputGroup]) -> Samples:
    """Most runs are of lone files, and they are planned with no object for each."""
    return Samples(
        PathColumn((group.folder, group.names) for group in groups),
        PathColumn((group.relative_folder, group.relative_names) for group in groups),
        PathColumn((each.folder, each.names) for each in outputs) if outputs else None,
        Entries.joined([group.entries or len(group.names) for group in groups]),
    )
