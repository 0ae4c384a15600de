"""The store of secrets. What executors use too lies outside this package, away from the models."""

from runs.executors.http.request_secrets import fill_url
from runs.executors.output.masking import mask_secrets
from runs.secrets.decryption import decrypt_for_team, decrypt_for_teams, warn_if_locked
from runs.targets.placeholders import SecretValues, UnusableSecret, secret_names_in

__all__ = [
    "SecretValues",
    "UnusableSecret",
    "decrypt_for_team",
    "decrypt_for_teams",
    "fill_url",
    "mask_secrets",
    "secret_names_in",
    "warn_if_locked",
]
