"""The version of NVIDIA's nvJPEG, which `gpuproc info --json` reports. Nothing else uses the library."""

import ctypes


def version() -> str | None:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        library = ctypes.CDLL(load_nvidia_dynamic_lib("nvjpeg").abs_path)
    except (ImportError, RuntimeError, OSError):
        return None
    parts = [ctypes.c_int() for _ in range(3)]
    if any(library.nvjpegGetProperty(index, ctypes.byref(part)) for index, part in enumerate(parts)):
        return None
    return ".".join(str(part.value) for part in parts)
