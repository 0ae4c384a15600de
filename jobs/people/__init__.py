"""Accounts, teams and roles. An account is one of the project's users, and a team is a Django group."""
