"""A calibration as a file, which both `cv2.FileStorage` and `load_calibration` read."""

from gpuproc.stereo.calibration.geometry import Calibration

EXTENSION = ".yml"


def as_opencv_yaml(calibration: Calibration) -> bytes:
    """Every number reads back exactly."""
    lines = ["%YAML:1.0", "---"]
    if calibration.size is not None:
        lines += [f"image_width: {calibration.size[0]}", f"image_height: {calibration.size[1]}"]
    if calibration.ndisp is not None:
        lines.append(f"ndisp: {calibration.ndisp!r}")
    rows = ",\n           ".join(", ".join(map(repr, row)) for row in (calibration.matrix + 0.0).tolist())
    lines += ["Q: !!opencv-matrix", "   rows: 4", "   cols: 4", "   dt: d", f"   data: [ {rows} ]", ""]
    return "\n".join(lines).encode()
