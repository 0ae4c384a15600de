"""Deciding which runs of a job's several upstream jobs belong together."""

from jobs.scheduler.pairing.matching import Match, Matcher, UpstreamRun, load_matchers

__all__ = ["Match", "Matcher", "UpstreamRun", "load_matchers"]
