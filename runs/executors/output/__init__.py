"""Captures the output and error of an attempt, and masks the secrets in them."""
