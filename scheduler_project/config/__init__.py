"""Turns environment variables, `.env` and the data directory into the values of settings.py."""
