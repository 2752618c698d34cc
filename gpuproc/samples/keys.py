"""Telling from their names which files of a folder or an archive are one sample.

A name is a key and a field: `7.seg.png` is the field `.seg.png` of the sample `7`. But dots are also just
parts of names, as in `cat.0.jpg`. A part belongs to the field if it is a usual word for one, or if it is a
word that recurs from sample to sample.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence

# A field is named like a mask if one of its words is one of these.
_MASK = re.compile(
    r"(?:^|[._-])(?:sem|inst|pan)?(?:seg(?:ment(?:ation|ed)?|m)?|(?:seg)?(?:mask|label))"
    r"(?:map|id)?s?\d*(?:[._-]|$)",
    re.IGNORECASE,
)
_MEASUREMENT = re.compile(r"(?:^|[._-])(depth|disp)(?:s|arity)?\d*(?:[._-]|$)", re.IGNORECASE)
_PICTURE = re.compile(r"left|right|rgb|image|img", re.IGNORECASE)
_VIEW = re.compile(rf"{_PICTURE.pattern}|input|output|source|target", re.IGNORECASE)
_MAP_FIELD = r"\.[^.\0]*(?:seg|mask|label|depth|disp)[^.\0]*\."
# A word that so few of the pictures have is more likely part of their names, as `copy` or `v2` may be.
_LEAST_SHARE = 0.1
_MOST_NUMBERED_VIEWS = 32


def is_mask_field(field: str) -> bool:
    return bool(_MASK.search(_words(field)))


def is_picture_field(field: str) -> bool:
    return bool(_PICTURE.fullmatch(_words(field)[1:]))


def measurement_in(field: str) -> str | None:
    """ "depth" or "disparity", if the field is named like one."""
    found = _MEASUREMENT.search(_words(field))
    return found and ("depth" if found[1].lower() == "depth" else "disparity")


def may_have_maps(names: Sequence[str]) -> bool:
    """A quick test for a field that may be a mask, a depth map or a disparity map."""
    text = "\0".join(names)
    return text.count(".") != len(names) and bool(re.search(_MAP_FIELD, text.lower()))


def are_lone(names: Sequence[str]) -> bool:
    """A quick proof that each name is a sample of its own: one extension throughout, and no other dot."""
    text = "\0".join(names) + "\0"
    if not names or text.count(".") != len(names):
        return not names
    return text.count(names[0][names[0].rfind(".") :] + "\0") == len(names)


class Keys:
    """`listings` are the names in every folder of a run. `fields` are those that the user has named."""

    def __init__(
        self, listings: Iterable[Sequence[str]], is_image: Callable[[str], bool], fields: Sequence[str]
    ) -> None:
        words: Counter[str] = Counter()
        stems, is_key = 0, False
        for names in listings:
            split = {name.rpartition(".")[0] for name in names if is_image(name)}
            stems += len(starts := {stem.rpartition(".")[0] or stem for stem in split})
            is_key |= len(starts) == 1 and _is_key(min(starts), names)
            words.update(stem.rpartition(".")[2] for stem in split if "." in stem)
        # Nothing can recur in a set of one sample.
        least = 1 if stems == 1 and is_key else max(2, _LEAST_SHARE * stems)
        self._recurring = {word for word, count in words.items() if count >= least and word[:1].isalpha()}
        self._named = {word for field in fields for word in _words(field.lower()).split(".")}

    def samples_in(self, names: Sequence[str], images: Container[str]) -> dict[str, list[str]]:
        """The names of one folder by their key, in their own order."""
        keys = {name: self._key_of_image(name) for name in names if name in images}
        taken = set(keys.values())
        samples = defaultdict(list)
        for name in names:
            samples[keys.get(name) or self._key_of_other(name, taken)].append(name)
        return _with_numbered_views(samples, taken)

    def _key_of_image(self, name: str) -> str:
        key = name.rpartition(".")[0] or name
        while "." in key:
            shorter, _, word = key.rpartition(".")
            if not (word in self._recurring or word.lower() in self._named or _is_field_word(word)):
                break
            key = shorter
        return key or name

    @staticmethod
    def _key_of_other(name: str, keys: set[str]) -> str:
        """The longest start of the name that is an image's key, or else the name up to its first dot."""
        key = name
        while key not in keys and "." in key:
            key = key.rpartition(".")[0]
        return key


def _with_numbered_views(samples: dict[str, list[str]], image_keys: set[str]) -> dict[str, list[str]]:
    """`7.0.jpg` and `7.1.jpg` are one sample after all if they share a label such as `7.json`."""
    labels = samples.keys() - image_keys
    views = defaultdict(list)
    for key in samples if labels else ():
        if key in image_keys and (shorter := key.partition(".")[0]) in labels:
            views[shorter].append(key)
    for key, own in views.items():
        if len(own) <= _MOST_NUMBERED_VIEWS and all(len(samples[each]) == 1 for each in own):
            samples[key] += [samples.pop(each)[0] for each in own]
    return samples


def _is_key(start: str, names: Sequence[str]) -> bool:
    """Whether the names look like one sample, and not like `trip.beach.jpg` and `trip.park.jpg`."""
    stems = [name.rpartition(".")[0] for name in names]
    return start.isdigit() or start in stems or any(_is_field_word(stem[len(start) + 1 :]) for stem in stems)


def _is_field_word(word: str) -> bool:
    return bool(_MASK.search(word) or _MEASUREMENT.search(word) or _VIEW.fullmatch(word))


def _words(field: str) -> str:
    return field.rpartition(".")[0]
