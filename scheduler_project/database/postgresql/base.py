"""Django's PostgreSQL backend, except that it drops stalled connections, and migrations time out on locks."""

from runs.db.engines.postgresql import GuardedPostgreSQL, LockTimeoutSchemaEditor


class DatabaseWrapper(GuardedPostgreSQL):
    SchemaEditorClass = LockTimeoutSchemaEditor
