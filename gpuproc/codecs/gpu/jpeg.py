"""Baseline JPEG decoded by our own kernels, to exactly the host decoder's pixels."""

from collections.abc import Sequence

from gpuproc.codecs.gpu.base import Decoder
from gpuproc.codecs.gpu.uploading import upload_files
from gpuproc.codecs.jpeg import decode_cuda, scan
from gpuproc.codecs.orientation import upright_spec
from gpuproc.codecs.reading import CHANGED
from gpuproc.codecs.source import Source
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.rearrange import View, rearrange

# libjpeg does not smooth the colours of a picture narrower than this.
_NARROWEST = 5
_REJECTED = InputError("the GPU's JPEG decoder rejects it")


class JpegDecoder(Decoder):
    samplings: Sequence[bytes] = decode_cuda.SAMPLINGS

    def takes(self, source: Source) -> bool:
        header = source.header
        usual = header.plain and header.samplings in self.samplings and source.size < decode_cuda.MOST_BYTES
        return usual and _stored(source).width >= _NARROWEST and header.spec.pixels <= decode_cuda.MOST_BYTES

    def scratch_bytes(self, source: Source) -> int:
        spec = _stored(source)
        unturned = 0 if source.header.orientation == 1 else spec.device_bytes
        return source.size + unturned + self._working_bytes(spec, source.header.samplings)

    def decode(
        self, lane: Lane, sources: Sequence[Source], images: Sequence[DeviceImage]
    ) -> list[InputError | None]:
        described: dict[int, scan.Scan] = {}

        def describe(index: int, start: memoryview) -> None:
            found, spec = scan.describe(start), _stored(sources[index])
            if found[:3] != (spec.width, spec.height, sources[index].header.samplings):
                raise InputError(CHANGED)
            described[index] = found

        uploaded = upload_files(self.host, lane, sources, describe)
        files = {index: file for index, file in enumerate(uploaded) if file}
        scans = {index: described[index] for index in files}
        errors: list[InputError | None] = [_REJECTED] * len(sources)
        if not scans:
            return errors
        targets = [
            images[i] if sources[i].header.orientation == 1 else lane.image(_stored(sources[i]))
            for i in scans
        ]
        decoded = self._fill(
            lane, [sources[i] for i in scans], list(files.values()), list(scans.values()), targets
        )
        views, turned = [], []
        for index, target, done in zip(scans, targets, decoded, strict=True):
            errors[index] = None if done else _REJECTED
            if done and target is not images[index]:
                stored = View.of_rows(target.spec, target.ptr, target.pitch)
                views.append(stored.upright(sources[index].header.orientation))
                turned.append(images[index])
        rearrange(lane, views, turned)
        return errors

    def _working_bytes(self, spec: Spec, samplings: bytes) -> int:
        return decode_cuda.device_bytes(spec, samplings)

    def _fill(
        self,
        lane: Lane,
        sources: list[Source],
        files: list[Buffer],
        scans: list[scan.Scan],
        images: list[DeviceImage],
    ) -> list[bool]:
        """Wait for the pixels as they are stored, and say which files gave them."""
        return decode_cuda.decode(lane, files, scans, images)


def _stored(source: Source) -> Spec:
    """A quarter turn swaps the sides, either way."""
    spec = source.header.spec
    return upright_spec(spec.width, spec.height, spec.channels, spec.dtype, source.header.orientation)
