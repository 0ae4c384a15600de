"""The fault drill: `python -m tests.chaos`. docs/guarantees.md says what it does and how it measures."""
