"""The consumer's transitions. A write counts only if the run's status, attempt and worker still match."""

from runs.leases.claims import Capacity, Claim, ClaimRequest, ClaimResult, claim, earliest_due
from runs.leases.renewals import Lease, Renewal, release, renew, retry_forbidden, stop_requests
from runs.leases.results import Report, finish, reap

__all__ = [
    "Capacity",
    "Claim",
    "ClaimRequest",
    "ClaimResult",
    "Lease",
    "Renewal",
    "Report",
    "claim",
    "earliest_due",
    "finish",
    "reap",
    "release",
    "renew",
    "retry_forbidden",
    "stop_requests",
]
