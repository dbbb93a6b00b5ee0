"""What one call of `advance` works from. It is all rebuilt on demand, and none of it is checkpointed."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from agent.contract import Brief, ModelSettings, ReviewFailed, Run
from agent.diff.model import FileDiff
from agent.diff.render import NumberedDiff
from agent.files.kept_back import COPIED, KeptBack
from agent.files.plan import skipped_files
from agent.files.rereading import Rereading
from agent.files.sources import ListedOnce, Sources
from agent.findings.carrying import Carried, carry_over
from agent.symbols.changes import Outline
from agent.symbols.parsing import Parser, can_parse

T = TypeVar("T")


@dataclass
class RunContext:
    run: Run
    _kept: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """The value for `key`, made on first use.

        Before Python 3.12, `cached_property` has one lock, which would make all reviews wait on each other's host.
        """
        if key not in self._kept:
            self._kept.setdefault(key, make())
        return self._kept[key]

    @property
    def model(self) -> ModelSettings:
        if self.run.model is None:
            raise ReviewFailed("This review was started with a model, and none is configured now. Set REVIEW_MODEL.")
        return self.run.model

    @property
    def brief(self) -> Brief:
        return self.cached("brief", self.run.brief)

    @property
    def files(self) -> dict[str, FileDiff]:
        return self.cached("files", lambda: {file.path: file for file in self.brief.files})

    @property
    def _workspace(self) -> ListedOnce:
        return self.cached("workspace", lambda: ListedOnce(self.run.workspace))

    @property
    def kept_back(self) -> KeptBack:
        """Ask it before any file, or anything that was said of one, goes into a message."""
        return self.cached("kept_back", lambda: KeptBack(self.brief, replace(self.run, workspace=self._workspace)))

    @property
    def skipped(self) -> dict[int, str]:
        def make() -> dict[int, str]:
            kept = (index for index, file in enumerate(self.brief.files) if self.kept_back.has_file(file))
            return dict.fromkeys(kept, COPIED) | skipped_files(self.brief)

        return self.cached("skipped", make)

    @property
    def readable(self) -> list[FileDiff]:
        return self.cached(
            "readable", lambda: [f for index, f in enumerate(self.brief.files) if index not in self.skipped]
        )

    @property
    def rereading(self) -> Rereading:
        return self.cached("rereading", lambda: Rereading(self.brief, self.kept_back, self.outline))

    @property
    def carried(self) -> Carried:
        return self.cached("carried", lambda: carry_over(self.brief.last_read, self.readable, self.rereading))

    @property
    def sources(self) -> Sources:
        return self.cached("sources", lambda: Sources(self._workspace, self.readable, self.run.mirror))

    @property
    def guidelines(self) -> dict[str, str]:
        paths = (file.path for file in self.readable)
        return self.cached("guidelines", lambda: self.sources.guidelines(paths, self.brief.ignore))

    @property
    def search_gap(self) -> str:
        """Why the repository could not be read with git, if that was tried and failed."""
        return self.run.mirror.fault if self.run.mirror else ""

    @property
    def parser(self) -> Parser:
        return self.cached("parser", Parser)

    def outline(self, file: FileDiff) -> Outline:
        """The definitions of a changed file."""
        return self.cached(
            ("outline", file.path, file.status),
            lambda: Outline(file, self.sources.whole(file) if can_parse(file.path) else None, self.parser),
        )

    def numbered(self, file: FileDiff) -> NumberedDiff:
        return self.cached(("numbered", file.path, file.status), lambda: NumberedDiff(file))
