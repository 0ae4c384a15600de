"""Bringing a set of stored jobs into line with its file: `matching`, `planning`, `preparing`, `applying`."""
