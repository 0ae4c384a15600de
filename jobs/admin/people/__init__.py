"""The console's pages for teams, accounts and API tokens."""
