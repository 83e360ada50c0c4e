"""Django's SQLite backend, which here does less work for the statements that it repeats."""

from functools import lru_cache
from typing import Any

from django.db.backends.sqlite3 import base

STATEMENTS_KEPT = 1000  # One run has more than SQLite's default of 128.


@lru_cache(STATEMENTS_KEPT)
def _converted(query: str) -> str:
    return base.SQLiteCursorWrapper.convert_query(None, query)  # type: ignore[arg-type]


class Cursor(base.SQLiteCursorWrapper):
    def convert_query(self, query: str, *, param_names: list[str] | None = None) -> str:
        if param_names is None:
            return _converted(query)
        return super().convert_query(query, param_names=param_names)


class DatabaseWrapper(base.DatabaseWrapper):
    def get_connection_params(self) -> dict[str, Any]:
        return {"cached_statements": STATEMENTS_KEPT} | super().get_connection_params()

    def create_cursor(self, name: str | None = None) -> Cursor:
        return self.connection.cursor(factory=Cursor)

    def _savepoint(self, sid: str) -> None:
        self._at_depth("SAVEPOINT")

    def _savepoint_rollback(self, sid: str) -> None:
        self._at_depth("ROLLBACK TO")

    def _savepoint_commit(self, sid: str) -> None:
        self._at_depth("RELEASE")

    def _at_depth(self, command: str) -> None:
        """Only `atomic` makes savepoints. New names would crowd the cache of statements."""
        self.ensure_connection()
        with self.wrap_database_errors:
            self.connection.execute(f"{command} depth_{len(self.savepoint_ids)}")
