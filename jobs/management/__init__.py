"""The management commands of `jobs`, and the code that they share."""
