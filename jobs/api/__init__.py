"""The REST API for jobs, alerts and teams, and the health and metrics routes. `urls` lists every route."""
