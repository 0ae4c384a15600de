"""The consumer's transitions. A write counts only if the run's status, attempt and worker still match."""

from runs.leases.claiming import Claim, Demand, Haul, Want, any_ready, claim
from runs.leases.ending import Report, finish, reap
from runs.leases.holding import Lease, release, renew, stop_requests

__all__ = [
    "Claim",
    "Demand",
    "Haul",
    "Lease",
    "Report",
    "Want",
    "any_ready",
    "claim",
    "finish",
    "reap",
    "release",
    "renew",
    "stop_requests",
]
