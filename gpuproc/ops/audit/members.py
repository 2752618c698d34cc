"""Telling from their paths which masks and depths belong to which pictures, so that they stay or go together.

`images/7.jpg`, `masks/7.png` and `7.seg.png` have one key: the path less the words for what a file is.
"""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from gpuproc.samples.kinds import kind_by_path
from gpuproc.stereo.layouts import CONTENT_BY_FOLDER

_MAP_WORDS = (
    *map(str.lower, CONTENT_BY_FOLDER),
    "(?:sem|inst|pan)?(?:seg(?:mentation|mented|m)?|(?:seg)?(?:mask|label)|depth|disp(?:arity)?)(?:map|id)?s?",
    "annotations?|trimaps?|panoptic|gt(?:fine|coarse)?|ground[^/\n]?truths?|instanceids|labeltrainids",
)
_PICTURE_WORDS = "(?:jpeg)?images?|imgs?|photos?|pictures?|rgb|leftimg8bit"
# Every word starts like this, and testing that first is much faster than trying each word.
_START = "(?=[.a-z][a-z])"
# A number after a field's word, as in `7.mask2.png`, is part of the field.
_MAP_WORD = re.compile(_START + r"(?:\.(?:{0})\d*|(?<![a-z])(?:{0}))(?![a-z])".format("|".join(_MAP_WORDS)))
_PICTURE_WORD = re.compile(rf"{_START}(?<![a-z])(?:{_PICTURE_WORDS})(?![a-z])")
_TO_SPACES = str.maketrans("\0._-", "    ")
# Each of the words for a map holds one of these.
_HINTS = "seg mask label depth disp annot trimap panoptic obj_map gt truth instanceids"


def pictures_of_members(paths: Sequence[str], is_map: Sequence[bool]) -> dict[int, list[int]]:
    """The numbers of each member's pictures. `is_map` is for the first paths: the others were not read."""
    if not (any(is_map) or _may_name_maps(paths)):
        return {}
    is_map = [*is_map, *(bool(kind_by_path(os.path.abspath(path))) for path in paths[len(is_map) :])]
    keys, words = _keys(paths)

    # A whole set may lie in `segmentation/`, so its pictures are the files with the fewest words for a map.
    fewest: dict[str, int] = {}
    for number, key in enumerate(keys):
        if not is_map[number] and words[number] <= fewest.get(key, words[number]):
            fewest[key] = words[number]
    pictures_at, members = defaultdict[str, list[int]](list), dict[int, str]()
    for number, key in enumerate(keys):
        if not is_map[number] and words[number] == fewest[key]:
            pictures_at[key].append(number)
        else:
            members[number] = key

    # What is surely a map also pairs with a folder of any name, such as `originals/`.
    if strays := {key for key in members.values() if key not in pictures_at}:
        for key, pictures in list(pictures_at.items()):
            for stray in strays.intersection(_less_one_folder(key)):
                pictures_at[stray] += pictures
    return {number: pictures_at[key] for number, key in members.items() if key in pictures_at}


def _may_name_maps(paths: Sequence[str]) -> bool:
    """A quick test, which spares most sets the work for each file."""
    top = os.path.commonprefix(paths).rpartition("/")[0]  # noqa: RUF071
    text = "\0".join(["", *paths]).replace("\0" + top, "\0").lower()
    return any(hint in text for hint in _HINTS.split())


def _keys(paths: Sequence[str]) -> tuple[list[str], list[int]]:
    """Each path's key, and the number of words for a map that it had."""
    of_folder, folders, stems = cache(_key_of_folder), [], []
    for path in paths:
        folder, slash, name = path.rpartition("/")
        folders.append(of_folder(folder + slash))
        stems.append(name.rpartition(".")[0] or name)
    stems, counts = _without_words("/".join(stems))
    return (
        [key + stem for (key, _), stem in zip(folders, stems, strict=True)],
        [words + count for (_, words), count in zip(folders, counts, strict=True)],
    )


def _key_of_folder(folder: str) -> tuple[str, int]:
    names, counts = _without_words(os.path.abspath(folder))
    return "".join(name + "/" for name in names if name), sum(counts)


def _without_words(names: str) -> tuple[list[str], list[int]]:
    """The names between the slashes, and how many words for a map each had. One long text is fastest."""
    marked = _MAP_WORD.sub("\0", names.lower())
    rest = _PICTURE_WORD.sub(" ", marked).translate(_TO_SPACES)
    counts = [name.count("\0") for name in marked.split("/")]
    return [" ".join(name.split()) for name in rest.split("/")], counts


def _less_one_folder(key: str) -> list[str]:
    parts = key.split("/")
    return ["/".join(parts[:at] + parts[at + 1 :]) for at in range(len(parts) - 1)]
