"""Finished work, by a digest of its content. It holds the answers that the model wrote, and so the user's text."""

import os
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.log import make_private

CACHE_VARIABLE = "FEATUREGAP_CACHE"
_CHECKPOINT = re.compile(r"[0-9a-f]{32}\.(?:pt|part)")


def cache_path() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("featuregap")) / "work.sqlite"


def checkpoint_folder() -> Path:
    """Return the folder for a checker's checkpoints, which is made if need be."""
    cache_path().parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    folder = cache_path().with_name("checkers")
    folder.mkdir(exist_ok=True, mode=0o700)
    return folder


def clear_cache() -> None:
    """Delete what the commands cached. The folder may be the user's own, so any other file stays."""
    for path in cache_path().with_name("checkers").glob("*"):
        if _CHECKPOINT.fullmatch(path.name):
            path.unlink()
    for suffix in ("", "-journal"):
        Path(f"{cache_path()}{suffix}").unlink(missing_ok=True)


class Cache:
    """Each `put` is one transaction, so neither `kill -9` nor a full disk leaves half of it."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, key: str) -> bytes | None:
        row = self._database.execute("SELECT value FROM work WHERE key = ?", (key,)).fetchone()
        return row and row[0]

    def put(self, values: Mapping[str, bytes]) -> None:
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO work VALUES (?, ?)", values.items())


@contextmanager
def open_cache() -> Iterator[Cache]:
    path = cache_path()
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    make_private(path)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS work (key TEXT PRIMARY KEY, value BLOB)")
            yield Cache(database)
    except sqlite3.Error as error:
        advice = f"free some space, set {CACHE_VARIABLE}, or run `featuregap cache --clear`"
        raise FeatureGapError(f"cannot use the cache {path}: {error}; {advice}") from error
