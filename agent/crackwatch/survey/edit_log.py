"""The steps of the edit log, which can be undone and redone. No row is ever changed or deleted."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from crackwatch.clock import utc_now
from crackwatch.errors import CrackwatchError
from crackwatch.survey.store import Store


@dataclass
class Step:
    """What one action of the engineer's wrote: the rows from `first` to its own, which closes them."""

    first: int
    last: int = 0
    text: str = ""
    finding: str | None = None  # the one to look at afterwards


class EditLog:
    def __init__(self, store: Store) -> None:
        self._store, self.done, self.undone = store, list[Step](), list[Step]()
        self._keys: set[str | None] = set()
        for row, operation, first, detail in store.steps():
            said = json.loads(detail)
            self._keys.add(said["key"])
            if operation == "step":
                self.done.append(Step(first, row, said["text"], said["finding"]))
                self.undone.clear()
            else:
                source, target = (self.done, self.undone) if operation == "undo" else (self.undone, self.done)
                target.append(source.pop())

    def has(self, key: str | None) -> bool:
        """A page that got no answer sends an action again, under the same key."""
        return key is not None and key in self._keys

    @contextmanager
    def step(self, key: str | None) -> Iterator[Step]:
        yield (step := Step(self._store.versions()[1] + 1))
        said = {"key": key, "text": step.text, "finding": step.finding, "time": utc_now()}
        self._store.add_edit("step", "step", step.first, json.dumps(said))

    def turn(self, operation: str, key: str | None) -> Step:
        """Undoes or redoes the latest step."""
        if not (steps := self.done if operation == "undo" else self.undone):
            raise CrackwatchError(f"there is nothing to {operation}")
        said = {"key": key, "last": steps[-1].last, "time": utc_now()}
        self._store.add_edit(operation, "step", steps[-1].first, json.dumps(said))
        return steps[-1]
