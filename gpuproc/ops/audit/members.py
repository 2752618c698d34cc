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
    "annotations?|trimaps?|panoptic|gt(?:fine|coarse)?|ground.?truths?|instanceids|labeltrainids",
)
_PICTURE_WORDS = "(?:jpeg)?images?|imgs?|photos?|pictures?|rgb|leftimg8bit"
# A number after a field's word, as in `7.mask2.png`, is part of the field.
_MAP_WORD = re.compile(r"(?:\.(?:{0})\d*|(?<![a-z])(?:{0}))(?![a-z])".format("|".join(_MAP_WORDS)))
_REST = re.compile(rf"(?<![a-z])(?:{_PICTURE_WORDS})(?![a-z])|[._-]")
# Each of the words for a map holds one of these.
_HINTS = "seg", "mask", "label", "depth", "disp", "annot", "trimap", "gt", "truth", "instanceids"

_Key = tuple[str, ...]


def pictures_of_members(paths: Sequence[str], is_map: Sequence[bool]) -> dict[int, list[int]]:
    """The numbers of each member's pictures. `is_map` is for the first paths: the others were not read."""
    if not (any(is_map) or _may_name_maps(paths)):
        return {}
    is_map = [*is_map, *(bool(kind_by_path(os.path.abspath(path))) for path in paths[len(is_map) :])]
    of_folder, files = cache(_key_of_folder), defaultdict[_Key, list[tuple[int, int]]](list)
    for number, path in enumerate(paths):
        folder, slash, name = path.rpartition("/")
        (key, words), (stem, more) = (
            of_folder(folder + slash),
            _without_words(name.rpartition(".")[0] or name),
        )
        files[(*key, stem)].append((words + more, number))

    # A whole set may lie in `segmentation/`, so its pictures are the files with the fewest words for a map.
    found, pictures_at, strays = dict[int, list[int]](), dict[_Key, list[int]](), dict[int, _Key]()
    for key, own in files.items():
        fewest = min((words for words, number in own if not is_map[number]), default=None)
        if pictures := [number for words, number in own if words == fewest and not is_map[number]]:
            pictures_at[key] = pictures
            found |= {number: pictures for words, number in own if words != fewest or is_map[number]}
        else:
            strays |= {number: key for _, number in own}

    # What is surely a map also pairs with a folder of any name, such as `originals/`.
    beside: dict[_Key, list[int]] = {key: [] for key in strays.values()}
    for key, pictures in pictures_at.items() if strays else ():
        for shorter in beside.keys() & {key[:at] + key[at + 1 :] for at in range(len(key) - 1)}:
            beside[shorter] += pictures
    return found | {number: beside[key] for number, key in strays.items() if beside[key]}


def _may_name_maps(paths: Sequence[str]) -> bool:
    """A quick test, which spares most sets the work for each file."""
    top = os.path.commonprefix(paths).rpartition("/")[0]  # noqa: RUF071
    text = "\0".join(["", *paths]).replace("\0" + top, "\0").lower()
    return any(hint in text for hint in _HINTS)


def _key_of_folder(folder: str) -> tuple[_Key, int]:
    names, counts = zip(*map(_without_words, os.path.abspath(folder).split("/")), strict=True)
    return tuple(filter(None, names)), sum(counts)


def _without_words(name: str) -> tuple[str, int]:
    """With the number of words for a map that it had."""
    name, count = _MAP_WORD.subn(" ", name.lower())
    return " ".join(_REST.sub(" ", name).split()), count
