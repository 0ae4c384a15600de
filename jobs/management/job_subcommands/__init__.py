"""The verbs of `manage.py job`. They change nothing themselves: each calls `jobs.operations`."""

from jobs.management.job_subcommands.base import Verb
from jobs.management.job_subcommands.changes import Backfill, Cancel, Pause, Resume
from jobs.management.job_subcommands.lists import List, Runs
from jobs.management.job_subcommands.next_and_explain import Explain, Next
from jobs.management.job_subcommands.run_now import RunNow
from jobs.management.job_subcommands.show import Show

SUBCOMMANDS: dict[str, type[Verb]] = {
    "list": List,
    "show": Show,
    "runs": Runs,
    "next": Next,
    "explain": Explain,
    "pause": Pause,
    "resume": Resume,
    "cancel": Cancel,
    "run": RunNow,
    "backfill": Backfill,
}
