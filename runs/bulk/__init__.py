"""Many rows in one statement. The ORM would spend far longer on them than the database does."""

from runs.bulk.reading import Among, among_sql, groups, read
from runs.bulk.writing import delete, insert, insert_for_ids, update

__all__ = ["Among", "among_sql", "delete", "groups", "insert", "insert_for_ids", "read", "update"]
