"""Telling people: findings become incidents, incidents become alerts, and a courier delivers those."""
