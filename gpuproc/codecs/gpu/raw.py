"""Uncompressed formats: from the file straight into pinned memory, with flips and byte swaps on the GPU."""

from collections.abc import Iterable, Sequence

from gpuproc.codecs.base import Format, RawLayout
from gpuproc.codecs.gpu.base import Decoder, Encoder, Output
from gpuproc.codecs.gpu.uploading import upload_files
from gpuproc.codecs.source import Source
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Bytes, Spec
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.rearrange import View, rearrange


class RawDecoder(Decoder):
    def takes(self, source: Source) -> bool:
        return source.header.raw is not None

    def scratch_bytes(self, source: Source) -> int:
        return source.header.spec.nbytes

    def decode(
        self, lane: Lane, sources: Sequence[Source], images: Sequence[DeviceImage]
    ) -> list[InputError | None]:
        stored, views, targets = upload_files(self.host, lane, sources), [], []
        for source, rows, image in zip(sources, stored, images, strict=True):
            if rows and source.header.raw:
                views.append(_view(image.spec, rows.ptr, image.spec.row_bytes, source.header.raw))
                targets.append(image)
        rearrange(lane, views, targets)
        return [None if rows else InputError("it could not be read") for rows in stored]


class RawEncoder(Encoder):
    def takes(self, format: Format, spec: Spec) -> bool:
        return format.raw_prefix(spec) is not None

    def scratch_bytes(self, format: Format, spec: Spec) -> int:
        return 0 if _is_native(_prefix(format, spec)[1]) else spec.device_bytes

    def encode(self, lane: Lane, outputs: Sequence[Output]) -> list[Iterable[Bytes]]:
        files: list[Iterable[Bytes]] = []
        views, targets = [], []
        for output in outputs:
            image = output.image
            prefix, layout = _prefix(output.format, image.spec)
            if not _is_native(layout):
                views.append(_view(image.spec, image.ptr, image.pitch, layout))
                image = lane.image(image.spec)
                targets.append(image)
            files.append(self.host.pinned.download(lane, image, prefix))
        rearrange(lane, views, targets)
        return files


def _prefix(format: Format, spec: Spec) -> tuple[bytes, RawLayout]:
    prefix = format.raw_prefix(spec)
    assert prefix is not None
    return prefix


def _is_native(layout: RawLayout) -> bool:
    return not (layout.bottom_up or layout.big_endian)


def _view(spec: Spec, origin: int, pitch: int, layout: RawLayout) -> View:
    view = View.of_rows(spec, origin, pitch, layout.big_endian)
    return view.upside_down() if layout.bottom_up else view
