"""Measure the work of a statement by counting, not by timing."""

from django.db import connection


def most_rows_read(sql):
    """Return the largest number of rows that one node of PostgreSQL's plan read."""

    def most(plan):
        read = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
        return max([read, *map(most, plan.get("Plans", ()))])

    with connection.cursor() as cursor:
        return most(cursor.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}").fetchone()[0][0]["Plan"])


def steps_taken(sql):
    """Return the steps of SQLite's virtual machine, in whole hundreds."""
    hundreds = []
    connection.connection.set_progress_handler(lambda: hundreds.append(1), 100)
    try:
        connection.connection.execute(sql).fetchall()
    finally:
        connection.connection.set_progress_handler(None, 0)
    return len(hundreds) * 100
