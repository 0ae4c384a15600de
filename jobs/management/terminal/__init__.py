"""The verbs of `manage.py job`. They change nothing themselves: each calls `jobs.operations`."""

from jobs.management.terminal.asking import Explain, Next
from jobs.management.terminal.changing import Backfill, Cancel, Pause, Resume
from jobs.management.terminal.lists import List, Runs
from jobs.management.terminal.running import RunNow
from jobs.management.terminal.showing import Show
from jobs.management.terminal.verb import Verb

VERBS: dict[str, type[Verb]] = {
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
