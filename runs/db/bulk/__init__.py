"""Many rows in one statement. The ORM would spend far longer on them than the database does."""

from runs.db.bulk.reading import IdIn, among_sql, groups, read
from runs.db.bulk.writing import delete, insert, insert_returning_ids, update

__all__ = ["IdIn", "among_sql", "delete", "groups", "insert", "insert_returning_ids", "read", "update"]
