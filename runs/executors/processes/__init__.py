"""Starts, signals and guards child processes. It imports no Django, so that the guardian stays small."""
