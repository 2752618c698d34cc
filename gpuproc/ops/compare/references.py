"""Finding each input's reference, and the references that have no input."""

import os
from collections.abc import Sequence
from typing import Any

from gpuproc.core.errors import InputError, UsageError
from gpuproc.io.archives.contents import is_archive_name
from gpuproc.io.sources.source import Source
from gpuproc.samples.kinds import Kind
from gpuproc.samples.needs import Need
from gpuproc.samples.pairing import REFERENCE, Pairing

NO_INPUT = "this reference has no input (--subset compares only those that have one)"
NOT_READ = "its input is in a subfolder: give -r (in Python, recursive=True), or --subset to leave it out"


class References:
    """`location` is a file, a folder or an archive. In a folder, a shard finds the archive of its name."""

    def __init__(self, location: str) -> None:
        self._all = Pairing(location, REFERENCE, "--to")
        self._by_folder: dict[str, Pairing] = {}
        self._taken: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        """The plan has done the pairing, so a worker needs none of this."""
        return {}

    def need(self, subset: bool) -> Need:
        need = Need(Kind(), self._find, follows=False, is_counterpart=True)
        if subset or not self._all.is_folder:
            return need
        return need._replace(unpaired=self._without_input)

    def _find(self, path: str, relative: str) -> Source:
        source = self._pairing_for(_root_of(path, relative)).find(path, relative)
        self._taken.add(source.path)
        return source

    def _pairing_for(self, root: str) -> Pairing:
        """For the inputs that were found in this folder or archive."""
        if (pairing := self._by_folder.get(root)) is None:
            shard, catalog = os.path.join(self._all.location, os.path.basename(root[:-1])), self._all.catalog
            if self._all.is_folder and is_archive_name(shard) and os.path.isfile(shard):
                pairing = Pairing(shard, REFERENCE, "--to", catalog)
            pairing = self._by_folder[root] = pairing or self._all
        return pairing

    def _without_input(
        self, paths: Sequence[str], relatives: Sequence[str], skips_subfolders: bool
    ) -> dict[str, str]:
        """A file that lies among the inputs but was not chosen, as by --include, is not lacking.

        To forget -r is no choice: whole subfolders would pass unread.
        """
        taken, self._taken = self._taken, set()
        roots = set(map(_root_of, paths, relatives))
        catalog, causes = self._all.catalog, {}
        try:
            for pairing in {self._pairing_for(root) for root in roots}:
                own = [root for root in roots if self._pairing_for(root) is pairing]
                for file in (file for file, _ in pairing.families() if file not in taken):
                    relative = file[len(pairing.root) :]
                    if not any(catalog.is_file(root + relative) for root in own):
                        causes[file] = NO_INPUT
                    elif skips_subfolders and "/" in relative:
                        causes[file] = NOT_READ
        except InputError as error:
            raise UsageError(str(error)) from None
        causes |= dict.fromkeys(self._shards_without_input(roots), NO_INPUT)
        return dict(sorted(causes.items()))

    def _shards_without_input(self, roots: set[str]) -> list[str]:
        beside = {os.path.dirname(root[:-1]) for root in roots if self._pairing_for(root) is not self._all}
        names = self._all.catalog.files_in(self._all.root) if beside else []
        return [
            self._all.root + name
            for name in filter(is_archive_name, names)
            if not any(os.path.isfile(os.path.join(folder, name)) for folder in beside)
        ]


def _root_of(path: str, relative: str) -> str:
    """The folder or archive that an input was found in. A frame's relative name is not its file's."""
    return path[: path.rfind("/") + 1].removesuffix(relative[: relative.rfind("/") + 1])
