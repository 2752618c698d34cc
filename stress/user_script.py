"""A user's script, for the endings: run|load DEVICE OUTPUT finish|break|abandon COUNT INPUT...

`break` leaves the loop after COUNT results, and `abandon` also keeps the iterator until Python exits.
"""

import sys
from pathlib import Path

import gpuproc

_kept = []


def main(function: str, device: str, output: str, ending: str, count: str, *inputs: str) -> None:
    options = {"device": device, "memory": 1 << 30}
    if function == "run":
        results = gpuproc.run(list(inputs), gpuproc.PyrDown(), output, **options)
    else:
        results = gpuproc.load(list(inputs), gpuproc.PyrDown(), **options)
    if ending == "abandon":
        _kept.append(results)
    seen = 0
    for seen, result in enumerate(results, 1):
        if function == "run" and result.error:
            sys.exit(result.error)
        if function == "load" and seen == 1:
            Path(output, "working").touch()
        if ending != "finish" and seen == int(count):
            break
    if seen != int(count):
        sys.exit(f"{seen} results, not {count}")


if __name__ == "__main__":
    main(*sys.argv[1:])
