"""Who may do what: callers and their teams, permissions, API tokens and console sessions."""
