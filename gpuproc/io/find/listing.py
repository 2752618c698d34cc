"""One folder's entries, sorted into images and subfolders with few steps for each."""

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
    # Most folders hold one type of image, which a few scans of the joined names can show.
    text = "\0".join(files) + "\0"
    extension = common_extension(files, text)
    others: list[str] = []
    if extension is None or extension.lower() not in extensions or text[0] == "." or "\0." in text:
        everything, files = files, []
        for name in everything:
            is_image = name[0] != "." and name[name.rfind(".") :].lower() in extensions
            (files if is_image else others).append(name)
        text = "\0".join(files) + "\0"
        extension = common_extension(files, text)
    files.sort()
    return Listing(files, others, sorted(folders), frozenset(links), extension, folds_apart(text))


def common_extension(names: list[str], text: str) -> str | None:
    """The extension that all the names have, if there is one. In `text` each is followed by a NUL."""
    if not names or "." not in names[0]:
        return None
    extension = names[0][names[0].rfind(".") :]
    return extension if "/" not in extension and text.count(extension + "\0") == len(names) else None


def _leads_to_folder(link: os.DirEntry[str]) -> bool | None:
    """None for a pipe or device. A broken link counts as a file, so that it fails and is reported."""
    try:
        link.stat()
    except OSError:
        return False
    return True if link.is_dir() else False if link.is_file() else None
