"""Replies that have been paid for, kept so that they are asked for once."""

import hashlib
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from whyrl.errors import WhyrlError


@dataclass(frozen=True)
class ReplyCache:
    path: Path
    speaker: str
    """Whatever, beside the question, decides a reply."""

    def get(self, questions: list[str]) -> dict[str, str]:
        with self._open() as database:
            query = "SELECT reply FROM replies WHERE question = ?"
            found = {q: database.execute(query, [self._key(q)]).fetchone() for q in questions}
        return {question: row[0] for question, row in found.items() if row}

    def put(self, replies: Mapping[str, str]) -> None:
        with self._open() as database:
            rows = [(self._key(question), reply) for question, reply in replies.items()]
            database.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?)", rows)

    def _key(self, question: str) -> str:
        return hashlib.sha256(f"{self.speaker}\0{question}".encode()).hexdigest()

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS replies (question PRIMARY KEY, reply)")
                yield database
        except sqlite3.Error as error:
            raise WhyrlError(
                f"Cannot use the cache {self.path}: {error}. Delete it, or allow writing there."
            ) from None
