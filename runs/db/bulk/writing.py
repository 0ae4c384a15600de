"""Inserting, updating and deleting batches of rows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from functools import cache, partial
from operator import attrgetter, itemgetter
from types import NoneType
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection, connections, models, transaction

from runs.db.bulk.reading import IdIn
from runs.formats.storable import compact_json

Row = Mapping[str, Any]

_NEVER_NEEDS_QUOTES: dict[str, Callable[[Any], str]] = {
    "bigint": int.__repr__,
    "integer": int.__repr__,
    "uuid": attrgetter("hex"),
    "timestamp with time zone": datetime.isoformat,
}

# The type that SQLite takes just as Django would pass it, by kind of field.
_BOUND_AS_IS = {
    **dict.fromkeys(("CharField", "TextField"), str),
    **dict.fromkeys(("BigAutoField", "BigIntegerField", "IntegerField", "ForeignKey"), int),
}


def insert(model: type[models.Model], rows: Sequence[Row], *, skip_duplicates_of: str = "") -> int:
    """Insert rows that all have the same keys; other fields get their defaults.

    A row whose `skip_duplicates_of` field is in use is passed over. Returns how many were inserted.
    """
    if not rows:
        return 0
    conflict = f" ON CONFLICT ({_quote(skip_duplicates_of)}) DO NOTHING" if skip_duplicates_of else ""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            sql, params = _insert_columns(model, rows)
            cursor.execute(sql + conflict, params)
        else:
            sql, each = _insert_rows(model, rows)
            cursor.executemany(sql + conflict, each)
        return int(cursor.rowcount)


def insert_returning_ids(model: type[models.Model], rows: Sequence[Row]) -> list[int]:
    """Like `insert`, for a caller that needs the new ids, in the order of the rows."""
    if not rows:
        return []
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            sql, params = _insert_columns(model, rows)
            cursor.execute(f"{sql} RETURNING id", params)
            return sorted(pk for (pk,) in cursor.fetchall())
        # Under SQLite's one write lock, the new ids are consecutive.
        with transaction.atomic(savepoint=False):
            cursor.executemany(*_insert_rows(model, rows))
            (last,) = cursor.execute("SELECT last_insert_rowid()").fetchone()
        return list(range(last - len(rows) + 1, last + 1))


def update(model: type[models.Model], rows: Sequence[Row]) -> None:
    """Write to each row, found by its `id`, values of its own. The caller holds the rows' locks."""
    if not rows:
        return
    names = [name for name in rows[0] if name != "id"]
    table = _quote(model._meta.db_table)
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            values, constants, source, arrays = _transpose(model, ["id", *names], rows)
            assignments = ", ".join(f"{_quote(n)} = {v}" for n, v in zip(names, values[1:], strict=True))
            cursor.execute(
                f"UPDATE {table} SET {assignments} FROM {source} WHERE {table}.id = {values[0]}",
                [*constants, *arrays],
            )
        else:
            assignments = ", ".join(f"{_quote(name)} = %s" for name in names)
            cursor.executemany(
                f"UPDATE {table} SET {assignments} WHERE id = %s", _prepared(model, [*names, "id"], rows)
            )


def delete(model: type[models.Model], column: str, ids: Collection[int]) -> None:
    """Delete the rows whose `column` is among the ids. Nothing cascades, and no signal is sent."""
    if ids:
        rows: Any = model._base_manager.filter(IdIn(column, ids))
        rows._raw_delete(DEFAULT_DB_ALIAS)


def _insert_columns(model: type[models.Model], rows: Sequence[Row]) -> tuple[str, list[Any]]:
    names, defaults = list(rows[0]), _defaults(model, rows[0])
    values, constants, source, arrays = _transpose(model, names, rows)
    selected = ", ".join([*values, *(f"%s::{_type(model, name)}" for name in defaults)])
    sql = f"{_insert_into(model, [*names, *defaults])} SELECT {selected} FROM {source}"
    return sql, [*constants, *defaults.values(), *arrays]


def _insert_rows(model: type[models.Model], rows: Sequence[Row]) -> tuple[str, list[list[Any]]]:
    names, defaults = list(rows[0]), _defaults(model, rows[0])
    (rest,) = _prepared(model, list(defaults), [defaults])
    marks = ", ".join(["%s"] * (len(names) + len(defaults)))
    sql = f"{_insert_into(model, [*names, *defaults])} VALUES ({marks})"
    return sql, [row + rest for row in _prepared(model, names, rows)]


def _insert_into(model: type[models.Model], names: Sequence[str]) -> str:
    return f"INSERT INTO {_quote(model._meta.db_table)} ({', '.join(map(_quote, names))})"


def _transpose(
    model: type[models.Model], names: Sequence[str], rows: Sequence[Row]
) -> tuple[list[str], list[Any], str, list[str]]:
    """An SQL value for each name, their parameters, the FROM item that they read, and its parameters.

    A column goes as one array, or as one value if all rows agree on it. The first always goes as an
    array, since something must give the number of rows.
    """
    values, constants, functions, arrays = [], [], [], list[str]()
    by_row = map(itemgetter(*names), rows) if len(names) > 1 else ((row[names[0]],) for row in rows)
    for name, column in zip(names, zip(*by_row, strict=True), strict=True):
        kind, first = _type(model, name), column[0]
        if arrays and first == column[-1] and kind != "jsonb" and column.count(first) == len(column):
            values.append(f"%s::{kind}")
            constants.append(first)
            continue
        values.append(f"given.c{len(arrays)}::{kind}")
        if as_text := _NEVER_NEEDS_QUOTES.get(kind):
            texts = map(as_text, column) if all(column) else (_or_null(as_text, v) for v in column)
            functions.append(f"unnest(%s::{kind}[])")
            arrays.append(f"{{{','.join(texts)}}}")
        else:
            functions.append("json_array_elements_text(%s::json)")  # which escapes, in C
            arrays.append(compact_json(column))
    aliases = ", ".join(f"c{index}" for index in range(len(arrays)))
    return values, constants, f"ROWS FROM ({', '.join(functions)}) AS given({aliases})", arrays


def _or_null(as_text: Callable[[Any], str], value: Any) -> str:
    return "NULL" if value is None else as_text(value)


def _prepared(model: type[models.Model], names: Sequence[str], rows: Sequence[Row]) -> list[list[Any]]:
    columns = [_prepared_column(_fields(model)[name], [row[name] for row in rows]) for name in names]
    return list(map(list, zip(*columns, strict=True))) if names else [[] for _ in rows]


def _prepared_column(field: "models.Field[Any, Any]", values: list[Any]) -> list[Any]:
    """Convert each distinct value once. SQLite's write lock is held meanwhile, and most values repeat."""
    if set(map(type, values)) <= {NoneType, _BOUND_AS_IS.get(field.get_internal_type())}:
        return values
    prepare = partial(field.get_db_prep_save, connection=connections[DEFAULT_DB_ALIAS])
    return list(map(prepare if isinstance(field, models.JSONField) else cache(prepare), values))


def _defaults(model: type[models.Model], row: Row) -> dict[str, Any]:
    return {name: f.get_default() for name, f in _fields(model).items() if name not in row and name != "id"}


@cache
def _fields(model: type[models.Model]) -> dict[str, "models.Field[Any, Any]"]:
    return {field.attname: field for field in model._meta.concrete_fields}


@cache
def _type(model: type[models.Model], name: str) -> str:
    field: Any = _fields(model)[name]
    # A cast to varchar(n) would cut a long value short in silence.
    return "text" if isinstance(field, models.CharField) else str(field.cast_db_type(connection))


def _quote(name: str) -> str:
    return f'"{name}"'
