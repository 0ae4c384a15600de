"""The executor of command targets."""
