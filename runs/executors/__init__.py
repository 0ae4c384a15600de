"""A target in, an outcome out. Nothing here uses the ORM."""
