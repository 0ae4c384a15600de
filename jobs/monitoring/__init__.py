"""What operators watch: scheduling health, Prometheus metrics and the forecast of runs."""
