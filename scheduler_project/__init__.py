"""Tickbook as a service of its own: settings, URLs, the web server and the `up` command."""
