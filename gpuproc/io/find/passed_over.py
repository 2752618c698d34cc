"""Count, by extension, the files that were found but are not inputs."""

from collections import Counter

from gpuproc.io.find.columns import extension_of
from gpuproc.io.find.listing import common_extension, has_hidden

_MOST_KINDS_SHOWN = 6


class PassedOver:
    """The files that are not inputs. It keeps their names, and counts them only when asked."""

    def __init__(self) -> None:
        self._names: dict[object, list[str]] = {}
        self._changes: Counter[str] = Counter()

    def add(self, place: object, names: list[str]) -> None:
        """A place that is reached twice counts once."""
        if names:
            self._names[place] = names

    def names_at(self, place: object) -> list[str]:
        """The files that were passed over in one folder."""
        return self._names.get(place, [])

    def count(self, names: list[str], change: int) -> None:
        """Correct the counts: by 1 for files that are dropped later, and by -1 for those taken later."""
        for name in names:
            self._changes[_kind(name)] += change

    def counts(self) -> Counter[str]:
        counts = self._changes.copy()
        for names in self._names.values():
            if not has_hidden(names) and (extension := common_extension(names)):
                counts[extension.lower()] += len(names)
            else:
                counts.update(map(_kind, names))
        return +counts

    def __str__(self) -> str:
        """Such as "3 .txt, 1 hidden", or empty."""
        kinds = sorted(self.counts().items(), key=lambda each: (-each[1], each[0]))
        if len(kinds) > _MOST_KINDS_SHOWN + 1:
            kinds[_MOST_KINDS_SHOWN:] = [("others", sum(count for _, count in kinds[_MOST_KINDS_SHOWN:]))]
        return ", ".join(f"{count:,} {kind}" for kind, count in kinds)


def _kind(name: str) -> str:
    return "hidden" if name[0] == "." else extension_of(name) or "with no extension"
