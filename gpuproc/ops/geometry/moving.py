"""What the steps that move pixels share."""

from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.ops.step import SideOutput, Step


class Moving(Step):
    """A step with the fields `calib`, `cameras` and `doffs`."""

    _calibrations: SideOutput | None = None

    def _open_calibrations(self, calib: Any, cameras: tuple[int, int] | None, doffs: float | None) -> None:
        if calib is not None:
            from gpuproc.ops.geometry.calibrating import Calibrations  # Only --calib pays for the import.

            vars(self)["_calibrations"] = Calibrations(calib, cameras, doffs)
        elif cameras is not None or doffs is not None:
            raise UsageError(f"--{'doffs' if cameras is None else 'cameras'} needs --calib")

    @property
    def side_output(self) -> SideOutput | None:
        return self._calibrations
