"""Parquet files, written by pyarrow in the form that Hugging Face's `datasets` gives them."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
CLASSES = ["cat", "dog", "emu"]


def cells(images, paths=None):
    paths = paths or [None] * len(images)
    return pa.array(
        [data and {"bytes": data, "path": path} for data, path in zip(images, paths, strict=True)], IMAGE
    )


def write_table(path, columns, **options):
    """A column called `label` is a ClassLabel. Row groups have 3 rows, and are uncompressed."""
    table = pa.table(columns)
    features = {field.name: {"_type": "Image"} for field in table.schema if field.type == IMAGE}
    if "label" in columns:
        features["label"] = {"names": CLASSES, "_type": "ClassLabel"}
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, path, **{"row_group_size": 3, "compression": "none"} | options)
    return pq.read_table(path)


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def ids_png(seed, shape=(21, 30)):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(seed).choice(np.uint8([0, 7, 20]), shape)).save(file, "png")
    return file.getvalue()
