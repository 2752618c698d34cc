"""One folder's entries, sorted into images and subfolders with few steps for each."""

import os
from collections.abc import Container
from typing import NamedTuple

from gpuproc.io.spelling import folds_apart


class Listing(NamedTuple):
    """Sorted names. `images` are the files that are not hidden and have a readable extension.

    `links` holds the files and folders that are symbolic links. `extension` and `distinct` describe the
    images, as in Group.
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
    # Most folders hold one type of image, which a few scans of the joined names can show.
    text = "\0".join(files) + "\0"
    extension = _common_extension(files, text)
    others: list[str] = []
    if extension is None or extension.lower() not in extensions or text[0] == "." or "\0." in text:
        everything, files = files, []
        for name in everything:
            is_image = name[0] != "." and name[name.rfind(".") :].lower() in extensions
            (files if is_image else others).append(name)
        text = "\0".join(files) + "\0"
        extension = _common_extension(files, text)
    files.sort()
    return Listing(files, sorted(others), sorted(folders), frozenset(links), extension, folds_apart(text))


def _common_extension(names: list[str], text: str) -> str | None:
    if not names or "." not in names[0]:
        return None
    extension = names[0][names[0].rfind(".") :]
    return extension if text.count(extension + "\0") == len(names) else None


def _leads_to_folder(link: os.DirEntry[str]) -> bool | None:
    """None for a pipe or device. A broken link counts as a file, so that it fails and is reported."""
    try:
        link.stat()
    except OSError:
        return False
    return True if link.is_dir() else False if link.is_file() else None
