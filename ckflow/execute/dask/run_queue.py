"""The runs of ckflow that want one worker. The board's own queue cannot order them: to it they are all the worker."""

import contextlib
import threading
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ckflow.board.occupancy import Claim


@dataclass(frozen=True)
class Visitor:
    """A run that wants a worker."""

    run: str
    #: The id of its Dask client.
    client: str
    who: str
    purpose: str


@dataclass
class _Place:
    visitor: Visitor
    #: When it came, or once it is first, when its turn began.
    since: float
    heard: float
    is_served: bool = False


class RunQueue:
    """Runs in the order that they came. The first has the worker. Any thread may call its methods."""

    def __init__(self, patience_s: float) -> None:
        """A run that has been silent for `patience_s` loses its place, unless the worker is at work for it."""
        self._patience_s = patience_s
        self._places: list[_Place] = []
        self._at_work_for: _Place | None = None
        self._lock = threading.Lock()

    def join(self, visitor: Visitor) -> list[tuple[str, Claim]]:
        """Take the last place, or keep the one that the run has. Gives the client and the claim of each run ahead."""
        with self._lock:
            now = time.monotonic()
            self._places = [
                place for place in self._places if place is self._at_work_for or now - place.heard < self._patience_s
            ]
            if visitor not in [place.visitor for place in self._places]:
                self._places.append(_Place(visitor, now, now))
            number = [place.visitor for place in self._places].index(visitor)
            own = self._places[number]
            own.heard = now
            if number == 0 and not own.is_served:
                own.since, own.is_served = now, True
            return [
                (place.visitor.client, Claim(place.visitor.who, place.visitor.purpose, now - place.since))
                for place in self._places[:number]
            ]

    def is_first(self, run: str) -> bool:
        with self._lock:
            return bool(self._places) and self._places[0].visitor.run == run

    def leave(self, run: str) -> None:
        with self._lock:
            self._places = [place for place in self._places if place.visitor.run != run]

    def drop_clients(self, clients: Collection[str]) -> list[str]:
        """Take out the runs of these clients, and give them."""
        with self._lock:
            runs = [place.visitor.run for place in self._places if place.visitor.client in clients]
        for run in runs:
            self.leave(run)
        return runs

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """Within the block, the first run is waiting for the worker, so its silence does not count."""
        with self._lock:
            self._at_work_for = self._places[0] if self._places else None
        try:
            yield
        finally:
            with self._lock:
                if self._at_work_for:
                    self._at_work_for.heard = time.monotonic()
                self._at_work_for = None
