"""Write a job's inputs into one tar or Parquet file, quickly."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from benchmarks.catalogue import LABELLED_PARQUET
from benchmarks.files import mean_bytes
from benchmarks.store import Inputs, stem_of

_ROW_GROUP_BYTES, _PAGE_BYTES = 100 << 20, 1 << 20
_CLASSES = [f"class{number}" for number in range(1000)]


@contextmanager
def packed(inputs: Inputs, path: Path) -> Iterator[Inputs]:
    """The same inputs in a file of the kind that its suffix names. The file is deleted afterwards."""
    try:
        {".tar": _write_tar, ".parquet": _write_parquet}[path.suffix](inputs, path)
        yield replace(inputs, folder=path)
    finally:
        path.unlink(missing_ok=True)


def label_files(inputs: Inputs) -> dict[str, str]:
    """The name and the text of each file that a run writes beside the images of a Parquet file."""
    if not inputs.folder.name.endswith(LABELLED_PARQUET):
        return {}
    labels = {f"{stem_of(row)}.cls": str(row % len(_CLASSES)) for row in range(len(inputs))}
    return labels | {"classes.txt": "\n".join(_CLASSES)}


def _write_tar(inputs: Inputs, path: Path) -> None:
    """By GNU tar, in records of 1 MiB: `tarfile` would take several times as long."""
    names = "\n".join(map(inputs.name, range(len(inputs))))
    options = ["--hard-dereference", "--blocking-factor=2048", f"--directory={inputs.folder}"]
    subprocess.run(["tar", "-cf", path, *options, "--files-from=-"], input=names, text=True, check=True)


def _write_parquet(inputs: Inputs, path: Path) -> None:
    """As Hugging Face's `datasets` does: bytes and path in a struct, any label, and plain pages of 1 MiB."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    features = {
        "image": {"_type": "Image"},
        "label": {"names": _CLASSES, "_type": "ClassLabel"},
    }
    schema = pa.schema(
        {"image": pa.struct({"bytes": pa.binary(), "path": pa.string()}), "label": pa.int64()},
        {"huggingface": json.dumps({"info": {"features": features}})},
    )
    if not path.name.endswith(LABELLED_PARQUET):
        schema = pa.schema([schema.field("image")])
    originals = pa.array([original.read_bytes() for original in inputs.originals], pa.binary())
    size = mean_bytes(inputs.originals)
    group_rows = max(1, _ROW_GROUP_BYTES // size)
    with pq.ParquetWriter(
        path,
        schema,
        compression="none",
        use_dictionary=["label"],
        write_statistics=["label"],
        write_batch_size=max(1, _PAGE_BYTES // size // 4),
        write_page_index=True,
    ) as writer:
        for first in range(0, len(inputs), group_rows):
            rows = range(first, min(first + group_rows, len(inputs)))
            contents = originals.take([inputs.original_of(row) for row in rows])
            images = pa.StructArray.from_arrays([contents, list(map(inputs.name, rows))], ["bytes", "path"])
            columns = [images, [row % len(_CLASSES) for row in rows]]
            writer.write_table(pa.table(columns[: len(schema)], schema=schema))
