"""The console's pages for runs: the list, one run, and the actions on runs."""
