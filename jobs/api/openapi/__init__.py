"""Generates and serves the OpenAPI document."""
