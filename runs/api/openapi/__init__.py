"""The parts of the OpenAPI document that all routes share."""
