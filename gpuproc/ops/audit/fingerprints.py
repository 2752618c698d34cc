"""The records of many pictures, as columns."""

from array import array
from typing import Any, Self

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.ops.audit.records import FINGERPRINT, MEASURES, RECORD


class Fingerprints:
    """The summary of a run: records in the order of their arrival, with each one's name and input number."""

    def __init__(self) -> None:
        self.records = bytearray()
        self.names: list[str] = []
        self.inputs = array("q")

    def add(self, index: int, path: str, finding: Any) -> None:
        self.records += finding.record
        self.names.append(path)
        self.inputs.append(index)

    def merge(self, other: Self) -> None:
        self.records += other.records
        self.names += other.names
        self.inputs += other.inputs


class Pictures:
    """Fingerprints in the order of the inputs. The thumbnails are most of the memory, and are not copied."""

    def __init__(self, fingerprints: Fingerprints) -> None:
        inputs = np.array(fingerprints.inputs, np.int64)
        self._rows = inputs.argsort(kind="stable")
        self._bytes = np.frombuffer(fingerprints.records, np.uint8).reshape(-1, RECORD.itemsize)
        self.inputs = inputs[self._rows]
        self.names = list(map(fingerprints.names.__getitem__, self._rows.tolist()))
        self.measures = self._bytes[self._rows, : MEASURES.itemsize].view(MEASURES)[:, 0]

    def __len__(self) -> int:
        return len(self.names)

    def records(self, numbers: Array | slice) -> Array:
        return self._bytes[self._rows[numbers]]

    def thumbnails(self, numbers: Array) -> Array:
        """A FINGERPRINT for each."""
        return self._bytes[self._rows[numbers], MEASURES.itemsize :].view(FINGERPRINT)[:, 0]
