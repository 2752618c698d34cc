"""Copy a file's permissions to its replacement."""

import contextlib
import os
import stat

_ACCESS_LIST = "system.posix_acl_access"


def copy_permissions(path: str, replacement: str) -> None:
    """Copy the mode, and as far as this user may, the owner, group and access list."""
    try:
        old = os.lstat(path)
    except FileNotFoundError:
        return
    if not stat.S_ISREG(old.st_mode):
        return
    new = os.lstat(replacement)
    if old.st_gid != new.st_gid:
        with contextlib.suppress(OSError):
            os.chown(replacement, -1, old.st_gid)
    # FAT and the like refuse chmod, but there all files have one mode.
    if (old.st_mode ^ new.st_mode) & 0o777:
        os.chmod(replacement, old.st_mode & 0o777)
    if hasattr(os, "getxattr"):
        with contextlib.suppress(OSError):
            os.setxattr(replacement, _ACCESS_LIST, os.getxattr(path, _ACCESS_LIST))
    # Last, because only the owner may make the changes above.
    if old.st_uid != new.st_uid:
        with contextlib.suppress(OSError):
            os.chown(replacement, old.st_uid, -1)
