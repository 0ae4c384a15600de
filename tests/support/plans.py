"""How much work a statement is, counted and not timed."""

from django.db import connection


def most_rows_read(sql):
    """By any one node of PostgreSQL's plan."""

    def most(plan):
        read = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
        return max([read, *map(most, plan.get("Plans", ()))])

    with connection.cursor() as cursor:
        return most(cursor.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}").fetchone()[0][0]["Plan"])


def steps_taken(sql):
    """By SQLite's virtual machine, in whole hundreds."""
    hundreds = []
    connection.connection.set_progress_handler(lambda: hundreds.append(1), 100)
    try:
        connection.connection.execute(sql).fetchall()
    finally:
        connection.connection.set_progress_handler(None, 0)
    return len(hundreds) * 100
