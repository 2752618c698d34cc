from dataclasses import dataclass

from gpuproc.core.options import Command, Options, option


@dataclass(frozen=True)
class TrimOptions(Options):
    rows: int = option(1, "How many rows to drop.", metavar="N", minimum=1, maximum=9)
    edge: str = option("top", "Where to drop them.", choices=("top", "bottom"))


COMMAND = Command(TrimOptions, "Drop rows from one edge.", examples=("photos/ --rows 2 -o out/",))
