"""All raw SQL, and all code that tells PostgreSQL from SQLite. The rest of Tickbook uses the ORM."""
