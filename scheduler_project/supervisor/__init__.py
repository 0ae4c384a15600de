"""The processes of the `up` command. The settings import this package, so keep this file empty."""
