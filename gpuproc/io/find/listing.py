"""List one folder's images, other files and subfolders, with little work for each entry."""

import os
from collections.abc import Container
from typing import NamedTuple

from gpuproc.io.find.spelling import folds_apart


class Listing(NamedTuple):
    """The names in one folder. All lists but `other_files` are sorted.

    `images` are the files with a readable extension, unless hidden. `links` holds the files and folders that
    are symbolic links. `extension` and `distinct` describe the images, as in InputGroup.
    """

    images: list[str]
    other_files: list[str]
    folders: list[str]
    links: frozenset[str]
    extension: str | None
    distinct: bool


def list_folder(folder: str, extensions: Container[str]) -> Listing:
    """Raises OSError if the folder cannot be read."""
    files: list[str] = []
    folders: list[str] = []
    links: list[str] = []
    with os.scandir(folder or ".") as entries:
        for entry in entries:
            if entry.is_file(follow_symlinks=False):
                files.append(entry.name)
            elif entry.is_symlink():
                links.append(entry.name)
                if (is_folder := _leads_to_folder(entry)) is not None:
                    (folders if is_folder else files).append(entry.name)
            elif entry.is_dir():
                folders.append(entry.name)
    others: list[str] = []
    # Most folders hold one type of image. Then the names need not be examined one by one.
    extension = common_extension(files)
    if extension is None or extension.lower() not in extensions or has_hidden(files):
        everything, files = files, []
        for name in everything:
            is_image = name[0] != "." and name[name.rfind(".") :].lower() in extensions
            (files if is_image else others).append(name)
        extension = common_extension(files)
    distinct = folds_apart(files)
    files.sort()
    return Listing(files, others, sorted(folders), frozenset(links), extension, distinct)


def common_extension(names: list[str]) -> str | None:
    """Return the extension that all the names have, if there is one."""
    if not names or "." not in names[0]:
        return None
    extension = names[0][names[0].rfind(".") :]
    count = ("\0".join(names) + "\0").count(extension + "\0")
    return extension if "/" not in extension and count == len(names) else None


def has_hidden(names: list[str]) -> bool:
    return "\0." in "\0" + "\0".join(names)


def _leads_to_folder(link: os.DirEntry[str]) -> bool | None:
    """None for a pipe or device. A broken link counts as a file, so that it fails and is reported."""
    try:
        link.stat()
    except OSError:
        return False
    return True if link.is_dir() else False if link.is_file() else None
