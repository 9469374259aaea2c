"""A run's progress, in an SQLite file beside its output.

Outcomes are stored by text, not by row. So a repeated text is decided once, workers may finish
in any order, and no row can be written twice.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import attrs
import cattrs

from pcd.batch.identity import Identity
from pcd.batch.outcome import Outcome, Summary

_PAGE = 256

# The lock keeps a second run out, and ends with the process however that ends. With a
# write-ahead log a commit does not wait for the disk, yet a power cut cannot corrupt the file.
_SETUP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS run (identity TEXT NOT NULL, summary TEXT);
CREATE TABLE IF NOT EXISTS outputs (digest TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS texts (key BLOB UNIQUE, context TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS outcomes (key BLOB PRIMARY KEY, outcome TEXT NOT NULL) WITHOUT ROWID;
COMMIT;
"""


class Journal:
    def __init__(self, path: Path) -> None:
        path.touch(mode=0o600)  # It holds the input's texts.
        self._db = sqlite3.connect(path, timeout=0)
        try:
            self._db.executescript(_SETUP)
        except sqlite3.Error:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    @property
    def identity(self) -> Identity | None:
        saved = self._one("SELECT identity FROM run")
        return cattrs.structure(json.loads(saved), Identity) if saved else None

    @property
    def summary(self) -> Summary | None:
        """Set once the run is complete."""
        saved = self._one("SELECT summary FROM run")
        return cattrs.structure(json.loads(saved), Summary) if saved else None

    @property
    def total(self) -> int:
        return int(self._one("SELECT count(*) FROM texts"))

    @property
    def decided(self) -> int:
        return int(self._one("SELECT count(*) FROM outcomes"))

    def begin(self, identity: Identity, contexts: Iterable[str]) -> None:
        """Forgets any earlier run. The contexts are JSON."""
        with self._db:
            for table in ("run", "texts", "outcomes"):
                self._db.execute(f"DELETE FROM {table}")
            self._db.execute("INSERT INTO run VALUES (?, NULL)", [_json(identity)])
            self._db.executemany(
                "INSERT OR IGNORE INTO texts VALUES (?, ?)",
                ((_key(context), context) for context in contexts),
            )

    def pending(self) -> Iterator[tuple[bytes, str]]:
        """The texts with no outcome, in the input's order, each with the key to `save` under."""
        query = """
            SELECT texts.rowid, key, context FROM texts LEFT JOIN outcomes USING (key)
            WHERE outcome IS NULL AND texts.rowid > ? ORDER BY texts.rowid LIMIT ?
        """
        last = 0
        while page := self._db.execute(query, [last, _PAGE]).fetchall():
            last = page[-1][0]
            yield from ((key, context) for _, key, context in page)

    def save(self, key: bytes, outcome: Outcome) -> None:
        with self._db:
            self._db.execute(
                "INSERT OR IGNORE INTO outcomes VALUES (?, ?)", [key, outcome.to_json()]
            )

    def outcome(self, context: str) -> Outcome | None:
        saved = self._one("SELECT outcome FROM outcomes WHERE key = ?", _key(context))
        return Outcome.from_json(saved) if saved else None

    def wrote(self, digest: str) -> bool:
        return bool(self._one("SELECT 1 FROM outputs WHERE digest = ?", digest))

    def claim(self, digest: str) -> None:
        """Notes an output as ours before it takes its place, so a crash then does no harm."""
        with self._db:
            self._db.execute("INSERT OR IGNORE INTO outputs VALUES (?)", [digest])

    def finish(self, summary: Summary) -> None:
        """Leaves only a receipt, by which the same command knows that it has nothing to do."""
        with self._db:
            self._db.execute("UPDATE run SET summary = ?", [_json(summary)])
            self._db.execute("DELETE FROM texts")
            self._db.execute("DELETE FROM outcomes")
        self._db.execute("VACUUM")

    def _one(self, query: str, *parameters: object) -> Any:
        row = self._db.execute(query, parameters).fetchone()
        return row[0] if row else None


def _key(context: str) -> bytes:
    return hashlib.blake2b(context.encode(), digest_size=16).digest()


def _json(value: Identity | Summary) -> str:
    return json.dumps(attrs.asdict(value))
