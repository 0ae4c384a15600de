"""The standalone service's SQLite engine."""
