"""The options that every batch command shares. In a chain they may stand on any step."""

from typing import Any, Literal, Self

import click

from gpuproc.choices import CODECS, KINDS, SUBSAMPLINGS
from gpuproc.cli.values import BANDS, DEVICE, FRAME, PATH, SHARD, SIZE
from gpuproc.core.errors import UsageError
from gpuproc.core.limits import MAX_PIXELS, MAX_WORKERS
from gpuproc.core.records import record
from gpuproc.samples.annotations import MIN_VISIBLE

_GIVEN = "gpuproc.shared_options"


@record
class BatchOptions:
    inputs: tuple[str, ...] = ()
    recursive: bool = False
    include: tuple[str, ...] = ()
    files_from: str | None = None
    null: bool = False
    frame: int | Literal["all"] | None = None
    bands: tuple[int, ...] | None = None
    no_orient: bool = False
    strict: bool = False
    kind: str | None = None
    members: tuple[str, ...] = ()
    mask_fill: int | None = None
    min_visible: float = MIN_VISIBLE
    classes: str | None = None
    shuffle: bool = False
    seed: int | None = None
    output: str | None = None
    format: str | None = None
    quality: int | None = None
    subsampling: str | None = None
    keep_metadata: bool = False
    keep_gps: bool = False
    name: str | None = None
    pack: int | None = None
    overwrite: bool = False
    skip_existing: bool = False
    dry_run: bool = False
    device: str | None = None
    workers: int | None = None
    memory: int | None = None
    codec: str = "auto"
    max_pixels: int = MAX_PIXELS
    shard: tuple[int, int] | None = None
    cluster: str | None = None
    fail_fast: bool = False
    json: bool = False
    quiet: bool = False
    stats: bool = False

    def __post_init__(self) -> None:
        if not self.inputs and self.files_from is None:
            raise UsageError("no input given: name files, folders or globs, or give --files-from")
        if self.null and self.files_from is None:
            raise UsageError("-0 needs --files-from")
        if self.overwrite and self.skip_existing:
            raise UsageError("give --overwrite or --skip-existing, not both")
        if self.dry_run and self.stats:
            raise UsageError("--dry-run does nothing that --stats could time")

    @classmethod
    def given_to(cls, context: click.Context) -> Self:
        return cls(**context.meta.get(_GIVEN, {}))

    @property
    def existing(self) -> str:
        return "overwrite" if self.overwrite else "skip" if self.skip_existing else "fail"


def input_argument() -> click.Argument:
    return click.Argument(
        ["inputs"], nargs=-1, type=PATH, metavar="INPUT...", expose_value=False, callback=_remember_inputs
    )


def shared_options(writes: bool) -> dict[str, list[click.Parameter]]:
    """By their heading in the help."""
    inputs = [
        _flag("-r", "--recursive", help="Look in subfolders too."),
        _option("--include", metavar="GLOB", multiple=True, help="Take only files that match. Repeatable."),
        _option("--files-from", metavar="FILE|-", type=PATH, help="Read paths from a list, one a line."),
        _flag("-0", "--null", help="NUL separates the list's paths, as find -print0 writes them."),
        _option("--frame", metavar="N|all", type=FRAME, help="The page or frame to read, from 0."),
        _option("--bands", metavar="I,J,K", type=BANDS, help="Up to four channels to read, from 0."),
        _flag("--no-orient", help="Keep the stored pixel grid, whatever EXIF says."),
        _flag("--strict", help="Fail a file that would be read with a warning."),
    ]
    samples = [
        _option(
            "--kind",
            type=click.Choice(KINDS, case_sensitive=False),
            help="What the inputs hold. Default: what their paths show.",
        ),
        _option(
            "--with",
            "members",
            metavar="KIND=SOURCE",
            multiple=True,
            help="Add a member to each sample, from a folder, an archive, a file, or a field such as .txt."
            " Repeatable.",
        ),
        _option(
            "--mask-fill",
            metavar="ID",
            type=int,
            help="The id of a mask's border. Default: its no-data value, or 0.",
        ),
        _option(
            "--min-visible",
            metavar="SHARE",
            type=float,
            help=f"Leave out an object of the boxes that keeps less of its area. Default: {MIN_VISIBLE}.",
        ),
    ]
    outputs = [
        _option(
            "-o",
            "--output",
            metavar="OUT",
            type=PATH,
            help="A folder, NAME.tar, NAME.parquet, or a file for one input.",
        ),
        _option("--format", metavar="EXT", help="The type to write: png, jpg, tif, pfm, npy ..."),
        _option(
            "--quality",
            metavar="Q",
            type=click.IntRange(1, 100),
            help="JPEG quality (default: 95). Makes WebP, AVIF and the like lossy.",
        ),
        _option("--subsampling", type=click.Choice(SUBSAMPLINGS), help="JPEG chroma. Default: 420."),
        _flag("--keep-metadata", help="Carry EXIF, XMP and text over, without the GPS position."),
        _flag("--keep-gps", help="With --keep-metadata: carry the GPS position over too."),
        _option("--name", metavar="TEMPLATE", help="The outputs' name, such as '{stem}_half'."),
        _option(
            "--pack",
            metavar="N",
            type=click.IntRange(1),
            help="Fill -o with tar shards of N samples. With -o NAME.parquet they are"
            " NAME-00000-of-00012.parquet and so on.",
        ),
        _flag("--shuffle", help="Mix the samples across the shards."),
        _option(
            "--seed", metavar="N", type=click.IntRange(0), help="Picks the order of --shuffle. Default: 0."
        ),
        _option(
            "--classes",
            type=click.Choice(["folders"]),
            help="Write each sample's class number, and classes.txt.",
        ),
        _flag("--overwrite", help="Replace outputs that exist. Inputs are never replaced."),
        _flag("--skip-existing", help="Pass over inputs whose outputs exist, to resume a run."),
    ]
    resources = [
        _option(
            "--device",
            metavar="auto|cuda[:N]|cpu",
            type=DEVICE,
            shell_complete=lambda _, __, word: [n for n in ("auto", "cuda", "cpu") if n.startswith(word)],
            help="Default: GPUPROC_DEVICE, else auto, which takes a usable GPU for all but small runs.",
        ),
        _option(
            "--workers",
            metavar="N",
            type=click.IntRange(1, MAX_WORKERS),
            help="Processes for files and host codecs.",
        ),
        _option("--memory", metavar="SIZE", type=SIZE, help="The device's memory budget, such as 4G."),
        _option(
            "--codec", type=click.Choice(CODECS), help="With cpu, the host decodes and encodes every file."
        ),
        _option(
            "--max-pixels", metavar="N", type=click.IntRange(1), help="Refuse larger images. Default: 2^28."
        ),
        _option("--shard", metavar="I/N", type=SHARD, help="Do part I of N, counted from 0."),
        _option("--cluster", metavar="ADDRESS|local", help="Run on a Dask cluster."),
    ]
    reporting = [
        _flag("--dry-run", help="List the plan and do nothing."),
        _flag("--fail-fast", help="Stop at the first file that fails."),
        _flag("--json", help="Print one line of JSON an input, in input order."),
        _flag("-q", "--quiet", help="Report only failures and warnings."),
        _flag("--stats", help="Report time by stage and files by codec."),
    ]
    if not writes:
        for option in outputs:
            option.hidden = True
    sections = {
        "Inputs": inputs,
        "Samples": samples,
        "Outputs": outputs,
        "Resources": resources,
        "Running": reporting,
    }
    return {title: list(options) for title, options in sections.items()}


def _option(*names: str, **settings: Any) -> click.Option:
    return click.Option(names, expose_value=False, callback=_remember, **settings)


def _flag(*names: str, help: str) -> click.Option:
    return _option(*names, is_flag=True, help=help)


def _remember(context: click.Context, parameter: click.Parameter, value: Any) -> None:
    """All the steps' contexts share one `meta`, so this merges them."""
    given = context.meta.setdefault(_GIVEN, {})
    if value is None or value is False or value == ():
        return
    if parameter.multiple:
        given[parameter.name] = given.get(parameter.name, ()) + value
    elif given.setdefault(parameter.name, value) != value:
        raise click.UsageError(f"{parameter.opts[-1]} has different values on two steps", context)


def _remember_inputs(context: click.Context, parameter: click.Parameter, value: tuple[str, ...]) -> None:
    given = context.meta.setdefault(_GIVEN, {})
    if value and "inputs" in given:
        raise click.UsageError(f"only a chain's first step takes inputs; got {value[0]}", context)
    given.setdefault("inputs", value or ())
