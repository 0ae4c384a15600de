"""A database engine that any project may name in DATABASES. It needs nothing else of this package."""

# Without these a client hangs for many minutes on a server that went away without closing the connection.
DEFAULT_OPTIONS = {
    "connect_timeout": 5,
    "keepalives": 1,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "fallback_application_name": "tickbook",
}
