"""The standalone service's database: its URL, its two engines, and the source of `copy_database`."""
