from django.db import connection

from runs.db.database_copy import tables


def test_copy_database_knows_every_table_that_the_migrations_make(db):
    copied = {table.name for table in tables()}
    assert set(connection.introspection.table_names()) == copied | {"django_migrations"}
