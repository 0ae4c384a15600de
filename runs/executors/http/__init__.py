"""The executor of HTTP targets, and the HTTP client that it shares with alerts."""
