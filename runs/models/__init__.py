from runs.models.attempt import Attempt
from runs.models.outbox import Notice, Nudge
from runs.models.queue import Queue, Throttle
from runs.models.run import Run
from runs.models.terms import Terms, TermsModel

__all__ = ["Attempt", "Notice", "Nudge", "Queue", "Run", "Terms", "TermsModel", "Throttle"]
