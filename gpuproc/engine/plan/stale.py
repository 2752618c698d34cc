"""--overwrite replaces outputs and removes none. So old outputs that it would not replace are refused."""

import contextlib
from collections import defaultdict

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.names import finder, shown
from gpuproc.engine.plan.router import Router
from gpuproc.engine.settings import Settings
from gpuproc.ops.chains.chain import Chain
from gpuproc.samples.table import Samples, all_outputs_of


def refuse_stale_outputs(samples: Samples, chain: Chain, settings: Settings) -> None:
    """For a chain whose outputs are named by the headers. It reads those of the samples that have outputs."""
    found, router = finder(), Router(chain, settings)
    # The windows of a large image are several samples with the same reserved names.
    alike: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for position, sample in enumerate(samples):
        alike[tuple(all_outputs_of(sample, chain.suffixes))].append(position)
    for reserved, positions in alike.items():
        if not (old := set(found(reserved)).difference(map(shown, reserved))):
            continue
        with contextlib.suppress(InputError, MemoryError):  # The run itself reports a bad file.
            for position in positions:
                _, route = router.open(samples[position], position)
                old.difference_update(all_outputs_of(samples[position], route.note.suffixes))
            if old:
                raise UsageError(
                    f"{min(old)} is from another run, and would stay among the outputs of this one:"
                    " remove the old outputs, or give another -o"
                )
