"""The secrets that a batch of claimed runs takes along, since an executor cannot ask the database."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from runs import secrets, targets
from runs.models.states import Kind
from runs.targets.placeholders import SecretValues


def secrets_for(runs: Sequence[Any]) -> dict[int, SecretValues]:
    """By run id, for the runs whose targets name any. If none does, there is no query."""
    texts = {run.target_json for run in runs}
    named = {text: names for text in texts if (names := targets.secret_names_in_json(text))}
    needy = [run for run in runs if run.target_json in named and run.kind != Kind.PYTHON] if named else []
    if not needy:
        return {}
    wanted: dict[int, set[str]] = defaultdict(set)
    for run in needy:
        wanted[run.team_id].update(named[run.target_json])
    opened = secrets.decrypt_for_teams(wanted)
    return {run.id: opened[run.team_id].only(named[run.target_json]) for run in needy}
