"""Saying once, before any output, what would otherwise be said for every sample."""

from gpuproc.core.errors import Cause, InputError, UsageError
from gpuproc.engine.plan.router import Router
from gpuproc.engine.results import FAILED, Details, Results
from gpuproc.engine.settings import Settings
from gpuproc.ops.chains.chain import Chain
from gpuproc.samples.table import Samples, main_of


def refuse_if_all_fail(samples: Samples, chain: Chain, settings: Settings, is_paired: bool) -> None:
    """It looks at headers until it meets a sample whose members fit together, which is mostly the first.

    `is_paired` says that the user has asked for members or classes.
    """
    if samples.roles is None or not (
        is_paired
        or any(role.is_input and role.kind for role in samples.roles)
        or len(samples) < samples.inputs
    ):
        return
    router, first = Router(chain, settings, keeps_images=samples.outputs is None), None
    for position, sample in enumerate(samples):
        try:
            router.open(sample, position)
            return
        except (InputError, MemoryError) as error:
            kind = Cause.of(error).kind
            if kind != "mismatch" and not (kind == "unsupported" and is_paired and len(samples) > 1):
                return
            first = first or f"{main_of(sample).label}: {error}"
    raise UsageError(
        first if len(samples) == 1 else f"all {len(samples):,} samples would fail, such as {first}"
    )


def unpaired(chain: Chain, samples: Samples, skips_subfolders: bool) -> Results:
    """The failures of files that lack their input. They follow the run's own results, in every shard."""
    causes: dict[str, str] = {}
    for _, need in chain.needs:
        if need.unpaired:
            mains = samples.mains()
            causes |= need.unpaired(mains.paths, mains.relatives, skips_subfolders)
    paths = list(causes)
    details = {at: Details(Cause(why, "mismatch")) for at, why in enumerate(causes.values())}
    return Results(Samples(paths, paths), (), bytes([FAILED]) * len(paths), details)
