"""Accounts and teams, for the console and `create_token`. They are the project's own users and groups."""
