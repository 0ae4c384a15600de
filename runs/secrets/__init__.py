"""The store of secrets. What executors use too lies outside this package, away from the models."""

from runs.executors.filling import fill_url
from runs.masking import mask
from runs.placeholders import Unusable, Values, names_in
from runs.secrets.opening import open_all, open_for, warn_if_locked

__all__ = ["Unusable", "Values", "fill_url", "mask", "names_in", "open_all", "open_for", "warn_if_locked"]
