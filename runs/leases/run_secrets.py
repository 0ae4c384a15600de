"""Decrypts the secrets that claimed runs take along, since an executor cannot read the database."""

from collections import defaultdict
from collections.abc import Sequence

from runs import targets
from runs.models.rows import ClaimRow
from runs.models.states import Kind
from runs.secrets import decryption
from runs.targets.placeholders import SecretValues


def secrets_for(runs: Sequence[ClaimRow]) -> dict[int, SecretValues]:
    """Return the secrets that each run's target names, by run id. If none names any, there is no query."""
    texts = {run.target_json for run in runs}
    named = {text: names for text in texts if (names := targets.secret_names_in_json(text))}
    users = [run for run in runs if run.target_json in named and run.kind != Kind.PYTHON] if named else []
    if not users:
        return {}
    wanted: dict[int, set[str]] = defaultdict(set)
    for run in users:
        wanted[run.team_id].update(named[run.target_json])
    decrypted = decryption.decrypt_for_teams(wanted)
    return {run.id: decrypted[run.team_id].only(named[run.target_json]) for run in users}
