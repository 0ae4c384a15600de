"""What a waiting run waits for. `explain`, the console and the alerts take their words from here.

`waiting_runs` finds a run's reasons, each a `WaitReason`. `limits` and `slots` find those that running runs
cause, and `holders` names those runs, as far as the viewer may know them. `late_runs` is for alerts.
"""

from runs.queue.wait_reasons.holders import Viewer
from runs.queue.wait_reasons.queues import explain_stalled_queue, explain_unserved_queue
from runs.queue.wait_reasons.reason import WaitReason, named_run_ids
from runs.queue.wait_reasons.waiting_runs import main_causes, reasons_for

__all__ = [
    "Viewer",
    "WaitReason",
    "explain_stalled_queue",
    "explain_unserved_queue",
    "main_causes",
    "named_run_ids",
    "reasons_for",
]
