"""What a worker's Read order is on either device: each file is skipped, refused, or admitted by its needs."""

from abc import ABC, abstractmethod

from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from gpuproc.engine.plan.route import Route, Router
from gpuproc.engine.results import OK, SKIPPED
from gpuproc.engine.workers.heartbeat import WorkerStatus
from gpuproc.engine.workers.messages import MemoryUse, Read, Reply, WorkerSetup
from gpuproc.engine.workers.writer import write_outputs
from gpuproc.io.jobs import Job
from gpuproc.io.output.writing import check_existing
from gpuproc.io.sources.entries import Entry
from gpuproc.io.sources.entry_file import EntryFile


class Reader(ABC):
    """One order. `room` is its region."""

    def __init__(
        self,
        order: Read,
        room: memoryview,
        setup: WorkerSetup,
        router: Router,
        status: WorkerStatus,
        reply: Reply,
    ) -> None:
        self._order, self._room, self._setup = order, room, setup
        self._router, self._status, self._reply = router, status, reply
        self._buffer_bytes = self._device_bytes = self._kept_bytes = 0

    def run(self) -> None:
        order, reply, settings, suffixes = (
            self._order,
            self._reply,
            self._setup.settings,
            self._setup.suffixes,
        )
        # Looking for an output waits on its folder's lock. Naming it finds one that has appeared since.
        looks = not (settings.folders_are_new and settings.existing == "fail")
        for index, job in enumerate(order.jobs, order.start):
            if not self._status.begin(index):
                break
            paths, existing = job.outputs(suffixes), settings.existing
            try:
                if index in order.ours:
                    existing = "skip" if existing == "fail" else existing
                elif looks and paths and check_existing(paths, existing):
                    reply.finish(index, SKIPPED)
                    reply.taken += 1
                    continue
                if job.member and job.member.is_carried:
                    self._carry(index, job.member, paths)
                elif not self._take(index, job, paths, existing, *self._router.open(job)):
                    break
            except (InputError, MemoryError) as error:
                reply.fail(index, error)
                if settings.fail_fast:
                    reply.taken += 1
                    break
            reply.taken += 1
        reply.used = MemoryUse(self._buffer_bytes, self._device_bytes, 0, self._kept_bytes)

    def _carry(self, index: int, member: Entry, paths: tuple[str, ...]) -> None:
        """Copy a member that is not an image. In a survey it has no output, and is not read."""
        for path in paths:
            self._status.begin(index, member.size)
            with EntryFile(member) as file:
                data = file.read_all()
            write_outputs(index, [(path, [data])], "overwrite", self._setup, self._reply)
        self._reply.finish(index, OK)

    @abstractmethod
    def _take(
        self,
        index: int,
        job: Job,
        paths: tuple[str, ...],
        existing: str,
        sources: list[ImageFile],
        route: Route,
    ) -> bool:
        """False if the file is left for another order."""

    def _fits(self, buffer: int, device: int, host: int, kept: int) -> bool:
        """Whether the allowance has room for one more file. If not, the reply asks for it."""
        allowance = self._order.allowance
        if (
            self._buffer_bytes + buffer <= allowance.buffer
            and (self._device_bytes + device <= allowance.device or not self._device_bytes)
            and host <= allowance.host
            and self._kept_bytes + kept <= allowance.kept
        ):
            return True
        self._reply.wanted = MemoryUse(buffer, device, host, kept)
        return False

    def _count(self, index: int, buffer: int, device: int, kept: int) -> None:
        self._buffer_bytes += buffer
        self._device_bytes += device
        self._reply.working += 1
        if kept:
            self._kept_bytes += kept
            self._reply.kept[index] = kept
