"""Runs with a limit key are *limited*, until they could start about now. Only then are they made ready.

This keeps held runs out of the claim's indexes. It enforces nothing: the claim checks the key's gate itself.
Every change that may let a key's next run start inserts a `KeyCheck`, and takes no lock on the key. Each key
in use also has a timer, `LimitKey.check_at`, for its rate and for any change that requested no check.

`steps` has the loop steps. They get keys from `batches`, the keys' first runs from `reading`, and the changes
to write from `planning`.
"""
