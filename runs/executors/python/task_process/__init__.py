"""The code of a task process: it calls one task at a time, and cleans up after each."""
