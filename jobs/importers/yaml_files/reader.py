"""From a YAML file to the jobs that it asks for."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from rest_framework import serializers as s

from jobs import definitions
from jobs.importers.errors import Problem
from jobs.importers.progress import ProgressCallback, each, silent
from jobs.importers.specs import JobSpec, ParsedFile
from jobs.importers.stored_jobs import REF
from jobs.importers.yaml_files import parser
from jobs.importers.yaml_files.parser import Node
from jobs.importers.yaml_files.scalars import value_of
from jobs.models import JobStatus
from jobs.operations import InitialStatus
from jobs.operations.lifecycle import MAX_REASON_LENGTH
from runs.errors import Invalid
from runs.formats.validation import StrictSerializer, TimestampField

_SHAPE = "Give `jobs:` and under it a list, with '- ' before each job."
_NOT_IN_FILES = {
    "status": "A file does not change a job's status. To have it made paused, write initial_status.",
    **dict.fromkeys(("paused", "enabled"), "To have a job made paused, write `initial_status: paused`."),
    "schedule": f"Give one of {', '.join(definitions.SCHEDULE_KINDS)} in its place.",
    "command": "This goes in a target: `target: {type: command, command: ...}`.",
    "url": "This goes in a target: `target: {type: http, url: ...}`.",
    "version": "A file has no use for this. Leave it out.",
}


class _FileFields(StrictSerializer):
    """What a job in a file may have beyond the API's fields."""

    ref = s.RegexField(REF, default=None, error_messages={"invalid": "Only an export writes it. Give a key."})
    initial_status = s.ChoiceField(
        JobStatus.values,
        default=JobStatus.ACTIVE.value,
        error_messages={"invalid_choice": f"Choose one of: {', '.join(JobStatus.values)}."},
    )
    pause_reason = s.CharField(
        max_length=MAX_REASON_LENGTH, allow_blank=True, trim_whitespace=False, default=""
    )
    paused_until = TimestampField(allow_null=True, default=None)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        given = [name for name in ("pause_reason", "paused_until") if attrs[name]]
        if given and attrs["initial_status"] != JobStatus.PAUSED:
            raise s.ValidationError(dict.fromkeys(given, "This goes with `initial_status: paused`."))
        return attrs


_FILE_FIELDS = _FileFields()


def read(text: str, team: str | None = None, progress: ProgressCallback = silent) -> ParsedFile:
    """`team` is for the jobs that name none."""
    wishes = ParsedFile(blank=True)
    # The tree is the larger part of a job in memory, and is read again if a problem needs a field's line.
    again = cache(lambda: _job_nodes(text, ParsedFile()))
    first: dict[tuple[str, str], JobSpec] = {}
    for index, node in enumerate(each(_job_nodes(text, wishes, progress), "Checking jobs", progress)):
        if not (wish := _wish(node, team, wishes)):
            continue
        for field, label in (wish.identifiers or {"name": wish.label}).items():
            if (other := first.setdefault((wish.team, label), wish)) is not wish:
                message = f"The job on line {other.line} has it too. Give each a key of its own."
                wishes.problems.append(wish.problem(field, message))
                break
        else:
            wishes.jobs.append(wish)
        wish.line_of = partial(_line_of, again, index)
    return wishes


def _line_of(nodes: Callable[[], list[Node]], index: int, path: str) -> int:
    return nodes()[index].line_of(path)


def _job_nodes(text: str, wishes: ParsedFile, progress: ProgressCallback = silent) -> list[Node]:
    return [node for top in parser.read(text, wishes.problems, progress) for node in _jobs_of(top, wishes)]


def _jobs_of(top: Node, wishes: ParsedFile) -> list[Node]:
    jobs: Node | None = top
    if isinstance(top.value, dict):
        jobs = top.value.get("jobs")
        others = {name: node for name, node in top.value.items() if name != "jobs" and name[:2] != "x-"}
        if flag := others.pop("skip_other_sets", None):
            wishes.skip_other_sets |= flag.value == "true"
            if flag.value not in ("true", "false"):
                wishes.problems.append(Problem(flag.line, "skip_other_sets", "Write true or false."))
        for name, node in others.items():
            message = "Unknown field. Names that begin with x- are free for anchors." if jobs else _SHAPE
            wishes.problems.append(Problem(node.line, name[:100], message))
            if not jobs:
                break
    if jobs and isinstance(jobs.value, list):
        wishes.blank = False
        return jobs.value
    if jobs and jobs.value != "":
        wishes.problems.append(Problem(jobs.line, "jobs", _SHAPE))
    return []


def _wish(node: Node, team: str | None, wishes: ParsedFile) -> JobSpec | None:
    if not isinstance(node.value, dict):
        wishes.problems.append(
            Problem(node.line, "", "A job is a mapping, with fields such as key and cron.")
        )
        return None
    found: list[Problem] = []
    data = value_of(node, found)
    misread = {problem.field for problem in found}
    wish = JobSpec(node.line, {}, line_of=node.line_of)
    found += [wish.problem(name, why) for name, why in _NOT_IN_FILES.items() if name in data]
    own = {name: data.pop(name) for name in _FILE_FIELDS.fields.keys() & data.keys()}
    if not _are_labels(data.get("depends_on") or []):
        found.append(wish.problem("depends_on", "Give a list of keys, such as [sales-report]."))
        data["depends_on"] = ["key"]  # so that the rest is checked
    try:
        wish.definition = _definition(data, team)
    except Invalid as error:
        found += [problem for problem in wish.problems(error) if problem.field not in misread]
    if own:
        try:
            _take_own(wish, own)
        except Invalid as error:
            found += wish.problems(error)
    if found:
        wishes.problems += found
        wishes.broken.update(str(label) for label in (data.get("key"), own.get("ref")) if label)
    return None if found else wish


def _are_labels(given: Any) -> bool:
    return isinstance(given, list) and all(
        isinstance(label, str) and (definitions.KEY_PATTERN.match(label) or REF.match(label))
        for label in given
    )


def _definition(data: dict[str, Any], team: str | None) -> definitions.Definition:
    given = {name: value for name, value in data.items() if name not in _NOT_IN_FILES}
    given["team"] = given.get("team") or team
    labels = given.get("depends_on")
    if labels:  # the API knows no refs, so a key stands in for each while it checks
        given["depends_on"] = [REF.sub("ref", label) for label in labels]
    definition = definitions.parse(given)
    return definition | {"depends_on": sorted(set(labels)) if labels else None}


def _take_own(wish: JobSpec, given: dict[str, Any]) -> None:
    own = _FILE_FIELDS.read(given)
    zone = wish.definition.get("timezone", "UTC")
    until = own["paused_until"] and definitions.resolve_time(own["paused_until"], zone, "paused_until")
    wish.ref, wish.start = own["ref"], InitialStatus(own["initial_status"], own["pause_reason"], until)
