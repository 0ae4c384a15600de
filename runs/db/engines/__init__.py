"""What Tickbook adds to Django's database engines, as mixins that also fit a host project's engine."""

# Without these, a client hangs for many minutes on a server that went away without closing the connection.
POSTGRESQL_OPTIONS = {
    "connect_timeout": 5,
    "keepalives": 1,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "fallback_application_name": "tickbook",
}

READ_COMMITTED = 2  # psycopg's IsolationLevel

# A deferred transaction that goes from reading to writing fails at once, whatever the timeout.
SQLITE_OPTIONS = {"transaction_mode": "IMMEDIATE", "timeout": 30}

# This is a key of a database's settings. True means that its statements are short and safe to repeat, so it
# is better to fail than to wait long behind a connection pooler.
FAILS_FAST = "FAILS_FAST"
