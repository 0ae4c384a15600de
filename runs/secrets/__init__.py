"""The encrypted store of each team's secrets. The settings import this package, so keep this file empty."""
