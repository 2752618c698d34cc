"""Where a worker puts one input's outputs: in files of their own, or in its order's spool."""

from collections.abc import Iterable

from gpuproc.core.spec import Bytes
from gpuproc.engine.workers.messages import Reply, WorkerSetup
from gpuproc.io.output.writing import write_files


def write_outputs(
    index: int, files: Iterable[tuple[str, Iterable[Bytes]]], existing: str, setup: WorkerSetup, reply: Reply
) -> None:
    if setup.settings.spool_folder is None:
        write_files(files, existing)
        return
    from gpuproc.io.output.spool import append_records, new_spool

    _, spool, offset, size = reply.spooled[-1] if reply.spooled else (0, new_spool(), 0, 0)
    offset += size
    reply.spooled.append(
        (index, spool, offset, append_records(setup.settings.spool_folder, spool, offset, files))
    )
