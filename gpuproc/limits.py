"""The sizes past which input is refused, before anything is allocated for it."""

MAX_SIDE = 1 << 20
MAX_PIXELS = 1 << 28
MAX_HEADER_BYTES = 16 << 20
MAX_HEADER_SEGMENTS = 1 << 16
MAX_JPEG_SCANS = 256
MAX_LEVELS = 20
MAX_KERNEL_SIDE = 1023
MAX_BANK_KERNELS = 1024
MAX_BANK_TAPS = 1 << 24
MAX_CALIBRATION_BYTES = 1 << 20
