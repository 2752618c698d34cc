"""One way to run gpuproc: a checkout, with flags and environment variables of its own."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchmarks.child import REPOSITORY


@dataclass(frozen=True)
class Side:
    label: str = ""
    checkout: Path = REPOSITORY
    flags: tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        """As a shell has it: `NAME=value` words first, then flags."""
        words, environment = shlex.split(text), []
        while words and (variable := re.fullmatch(r"(\w+)=(.*)", words[0])):
            environment.append((variable[1], variable[2]))
            del words[0]
        return cls(text, REPOSITORY, tuple(words), tuple(environment))

    def naming(self, row: str) -> str:
        return f"{row} with `{self.label}`" if self.label else row
