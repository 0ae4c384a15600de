"""The base classes and helpers that the console's pages share."""
