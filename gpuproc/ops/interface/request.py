"""What an operation's command.py and the command line tell each other.

An operation needs a command.py only if its command does more than pass the options to the step. It holds
`request(place, **arguments) -> Request`, which takes the fields and extras that the user gave. A command that
reads no images has `run(notice, **arguments)` instead, which yields the lines to print.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.records import record
from gpuproc.core.spec import Array
from gpuproc.io.output.naming import Naming
from gpuproc.ops.step import Hardware, Step
from gpuproc.samples.table import Samples


class Table(Protocol):
    """How a step's findings are printed: as lines of text, or under --json as fields."""

    @property
    def summarizes(self) -> bool:
        """Whether the step's summary follows the last file."""

    def heading(self) -> Iterable[str]: ...

    def lines(self, path: str, finding: Any) -> Iterable[str]: ...

    def fields(self, finding: Any) -> dict[str, Any]:
        """What a file's JSON record gains. `finding` is None if the file failed."""

    def summary_lines(self, summary: Any) -> Iterable[str]: ...

    def summary_fields(self, summary: Any) -> dict[str, Any]: ...


class Figure(Protocol):
    """A picture that is written once a run, such as a legend. Messages name it by its `flag`."""

    @property
    def flag(self) -> str: ...

    @property
    def path(self) -> str: ...

    def check(self, inputs: int) -> None:
        """Raise UsageError if it cannot be drawn for a run of this many inputs."""

    def draw(self, step: Any) -> Array:
        """`step` has had its survey. InputError fails the figure, and the run goes on."""


class FinishedRun(Protocol):
    """What a conclusion may use. `failures` has the name and the cause of each input that failed."""

    samples: Samples
    failures: list[tuple[str, str]]
    hardware: Hardware
    other_summary: Any
    notice: Callable[[str], None]

    def images(self, inputs: Sequence[int], steps: Sequence[Step], of_others: bool) -> list[Array | None]:
        """These inputs as the step saw them, put through more steps. None for those that cannot be had."""


class Conclusion(Protocol):
    """What the command of a `Concluding` step does at the end. Its table prints nothing before that.

    `other_inputs` are measured too, into a summary of their own. `reads` and `writes` are its other files.
    """

    other_inputs: list[str]
    reads: list[str]
    writes: list[str]

    def conclude(self, summary: Any, run: FinishedRun) -> Any:
        """The table's summary, which also gives each image's finding by its name."""

    def json_fields(self, findings: Any) -> Iterator[str]:
        """The table's `fields` of each image in turn, as JSON without the braces."""

    def write(self, findings: Any, run: FinishedRun, existing: str) -> Iterator[InputError]:
        """Write the files, and yield the error of each that fails."""

    def objections(self, findings: Any) -> Iterator[str]:
        """The reasons for an exit status of 1."""


@record
class Request:
    """A step, and what else its command asks of the run."""

    step: Step
    notice: str | None = None
    table: Table | None = None
    figure: Figure | None = None
    conclusion: Conclusion | None = None


@record
class Place:
    """A step's place in its chain. Only the last has an `extension`, if the user named the output's type.

    `is_selective` says that frames or bands of the inputs are chosen. `kind` is that of --kind.
    """

    is_last: bool
    extension: str | None
    json: bool
    destination: Naming | None = None
    is_selective: bool = False
    kind: str | None = None
    earlier: tuple[Step, ...] = ()

    def check_csv(self, csv: bool) -> None:
        if csv and self.json:
            raise UsageError("give --json or --csv, not both")
