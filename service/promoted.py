"""The models of a store, as one worker holds them."""

import logging
from math import inf
from threading import Lock
from time import monotonic

from cachetools import LRUCache

from fusecost.service.logs import log
from fusecost.service.served import Served
from fusecost.store import models
from fusecost.store.database import Database
from fusecost.store.errors import StoreUnavailableError
from fusecost.support.errors import InputError

MAX_PINNED = 8  # that are in memory though no name leads to them. Any other is read again when it is asked for
HUNG_SECONDS = 2
_DIGEST_DIGITS, _DIGEST_LENGTH = frozenset("0123456789abcdef"), 64


class Promoted:
    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, Lock()
        self._has_answered = True  # when it was last asked
        self._asked_at = inf  # of the question that it has yet to answer
        self.by_name: dict[str, Served] = {}
        self._digests: dict[str, str] = {}  # by name, as the store last had them
        self._pinned: LRUCache[str, Served] = LRUCache(MAX_PINNED)

    @property
    def is_up(self) -> bool:
        return self._has_answered and monotonic() < self._asked_at + HUNG_SECONDS

    def refresh(self) -> list[bool]:
        """Tells whether each model that has become live has loaded. One that has not leaves the one before."""
        try:
            outcomes = self._follow(self._live_digests())
        except StoreUnavailableError as error:
            if self._has_answered:
                log(logging.ERROR, "store lost", detail=str(error))
            self._has_answered = False
            return []
        if not self._has_answered:
            log(logging.WARNING, "store back")
        self._has_answered = True
        return outcomes

    def _live_digests(self) -> dict[str, str]:
        self._asked_at = monotonic()
        try:
            return models.live_digests(self._database)
        finally:
            self._asked_at = inf

    def _follow(self, digests: dict[str, str]) -> list[bool]:
        outcomes = []
        by_name = {name: served for name, served in self.by_name.items() if name in digests}
        for name, digest in digests.items():
            if digest != self._digests.get(name) and (file := models.kept_model(self._database, digest)):
                try:
                    by_name[name] = Served.of(file, name)
                    log(logging.INFO, "model live", model=name, digest=digest)
                    outcomes.append(True)
                except InputError as error:
                    log(logging.ERROR, "model not loaded", model=name, digest=digest, detail=str(error))
                    outcomes.append(False)
        self.by_name, self._digests = by_name, digests
        return outcomes

    def must_be_read(self, digest: str) -> bool:
        with self._lock:
            return _is_digest(digest) and digest not in self._pinned

    def pinned(self, digest: str) -> Served | None:
        """It asks the store, since another replica may have heard of a promotion first."""
        with self._lock:
            served = self._pinned.get(digest)
        if served is None and _is_digest(digest) and (file := models.kept_model(self._database, digest)):
            served = Served.of(file, self.names_of(digest)[0])
            with self._lock:
                self._pinned[digest] = served
        return served

    def names_of(self, digest: str) -> list[str]:
        return models.names_of(self._database, digest) if _is_digest(digest) else []


def _is_digest(text: str) -> bool:
    return len(text) == _DIGEST_LENGTH and _DIGEST_DIGITS.issuperset(text)
