"""The sizes past which input is refused, before anything is allocated for it."""

MAX_SIDE = 1 << 20
MAX_PIXELS = 1 << 28
MAX_HEADER_BYTES = 16 << 20
MAX_HEADER_SEGMENTS = 1 << 16
MAX_JPEG_SCANS = 256
MAX_FRAMES = 1 << 20
MAX_LEVELS = 20
MAX_KERNEL_SIDE = 1023
MAX_BANK_KERNELS = 1024
MAX_BANK_TAPS = 1 << 24
MAX_CALIBRATION_BYTES = 1 << 20
MAX_MEMBER_NAME = 4096
MAX_CARRIED_BYTES = 256 << 20
MAX_PATTERN_NAMES = 100_000
MAX_TAR_DEPTH = 4
# A compressed tar may inflate to the first number, plus so many times the compressed bytes read so far.
MAX_INFLATED_BYTES, MAX_INFLATION_RATIO = 256 << 20, 200
MAX_STREAMED_BYTES = 256 << 20
MAX_PARQUET_ROWS = 1 << 25
MAX_ROW_GROUP_BYTES = 2 << 30
MAX_WORKERS = 1024
