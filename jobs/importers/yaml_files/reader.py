"""Turn a YAML file into job specs."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from rest_framework import serializers

from jobs import definitions
from jobs.definitions.fields import SCHEDULE_KINDS
from jobs.importers.parsed_file import JobSpec, ParsedFile, Problem
from jobs.importers.progress import ProgressCallback, with_progress
from jobs.importers.stored_jobs import REF
from jobs.importers.yaml_files.parser import Node, parse_documents
from jobs.importers.yaml_files.scalars import to_python
from jobs.models import JobStatus
from jobs.models.definition import KEY_PATTERN
from jobs.operations import InitialStatus
from jobs.operations.lifecycle import MAX_REASON_LENGTH
from runs.errors import Invalid
from runs.formats.validation import StrictSerializer, TimestampField, choice_field

_EXPECTED_SHAPE = "Give `jobs:` and under it a list, with '- ' before each job."
_MISTAKEN_FIELDS = {
    "status": "A file does not change a job's status. To create a job paused, write initial_status.",
    **dict.fromkeys(("paused", "enabled"), "To create a job paused, write `initial_status: paused`."),
    "schedule": f"Give one of {', '.join(SCHEDULE_KINDS)} instead.",
    "command": "This goes in a target: `target: {type: command, command: ...}`.",
    "url": "This goes in a target: `target: {type: http, url: ...}`.",
    "version": "A file cannot set this. Leave it out.",
}


class FileOnlyFieldsSerializer(StrictSerializer):
    """The fields that a job has in a file, but not in the API."""

    ref = serializers.RegexField(REF, default=None, error_messages={"invalid": "Not a ref. Give a key."})
    initial_status = choice_field(JobStatus.values, default=JobStatus.ACTIVE.value)
    pause_reason = serializers.CharField(
        max_length=MAX_REASON_LENGTH, allow_blank=True, trim_whitespace=False, default=""
    )
    paused_until = TimestampField(allow_null=True, default=None)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        given = [name for name in ("pause_reason", "paused_until") if attrs[name]]
        if given and attrs["initial_status"] != JobStatus.PAUSED:
            raise serializers.ValidationError(dict.fromkeys(given, "This needs `initial_status: paused`."))
        return attrs


_FILE_ONLY = FileOnlyFieldsSerializer()


def read_yaml(text: str, default_team: str | None, progress: ProgressCallback) -> ParsedFile:
    """Return the file's valid jobs, and the problems of the others. Raises InvalidFile for bad syntax."""
    parsed = ParsedFile(blank=True)
    # The nodes take more memory than the specs, so they are dropped. A later problem parses the text again.
    reparse = cache(lambda: _job_nodes(text, ParsedFile(), lambda *_: None))
    first_specs: dict[tuple[str, str], JobSpec] = {}
    nodes = with_progress(_job_nodes(text, parsed, progress), "Checking jobs", progress)
    for index, node in enumerate(nodes):
        if not (spec := _read_job(node, default_team, parsed)):
            continue
        for field, label in (spec.identifiers or {"name": spec.label}).items():
            if (other := first_specs.setdefault((spec.team, label), spec)) is not spec:
                message = f"The job on line {other.line} has it too. Give each a key of its own."
                parsed.problems.append(spec.problem(field, message))
                break
        else:
            parsed.specs.append(spec)
        spec.line_of = partial(_line_of, reparse, index)
    return parsed


def _line_of(job_nodes: Callable[[], list[Node]], index: int, path: str) -> int:
    return job_nodes()[index].line_of(path)


def _job_nodes(text: str, parsed: ParsedFile, progress: ProgressCallback) -> list[Node]:
    documents = parse_documents(text, parsed.problems, progress)
    return [node for document in documents for node in _read_document(document, parsed)]


def _read_document(document: Node, parsed: ParsedFile) -> list[Node]:
    """Check a document's top level, and return the nodes of its jobs."""
    jobs: Node | None = document
    if isinstance(document.value, dict):
        others = {name: node for name, node in document.value.items() if not name.startswith("x-")}
        jobs = others.pop("jobs", None)
        if flag := others.pop("skip_other_sets", None):
            parsed.skip_other_sets |= flag.value == "true"
            if flag.value not in ("true", "false"):
                parsed.problems.append(Problem(flag.line, "skip_other_sets", "Write true or false."))
        for name, node in others.items():
            message = "Unknown field. For an anchor, begin its name with x-." if jobs else _EXPECTED_SHAPE
            parsed.problems.append(Problem(node.line, name[:100], message))
            if not jobs:
                break
    if jobs and isinstance(jobs.value, list):
        parsed.blank = False
        return jobs.value
    if jobs and jobs.value != "":
        parsed.problems.append(Problem(jobs.line, "jobs", _EXPECTED_SHAPE))
    return []


def _read_job(node: Node, default_team: str | None, parsed: ParsedFile) -> JobSpec | None:
    """Return the job's spec, or None after adding its problems to `parsed`."""
    if not isinstance(node.value, dict):
        parsed.problems.append(Problem(node.line, "", "A job is a mapping with fields such as key and cron."))
        return None
    problems: list[Problem] = []
    data = to_python(node, problems)
    mistyped = {problem.field for problem in problems}
    spec = JobSpec(node.line, {}, line_of=node.line_of)
    problems += [spec.problem(name, hint) for name, hint in _MISTAKEN_FIELDS.items() if name in data]
    file_only = {name: data.pop(name) for name in _FILE_ONLY.fields.keys() & data.keys()}
    if not _is_label_list(data.get("depends_on") or []):
        problems.append(spec.problem("depends_on", "Give a list of keys, such as [sales-report]."))
        data["depends_on"] = ["key"]  # A valid value lets the other fields be checked.
    try:
        spec.definition = _parse_definition(data, default_team)
    except Invalid as error:
        problems += [problem for problem in spec.problems(error) if problem.field not in mistyped]
    if file_only:
        try:
            fields = _FILE_ONLY.read(file_only)
            zone, until = spec.definition.get("timezone", "UTC"), fields["paused_until"]
            until = until and definitions.resolve_time(until, zone, "paused_until")
            spec.ref = fields["ref"]
            spec.initial_status = InitialStatus(fields["initial_status"], fields["pause_reason"], until)
        except Invalid as error:
            problems += spec.problems(error)
    if not problems:
        return spec
    parsed.problems += problems
    parsed.invalid_labels.update(str(label) for label in (data.get("key"), file_only.get("ref")) if label)
    return None


def _is_label_list(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(label, str) and (KEY_PATTERN.match(label) or REF.match(label)) for label in value
    )


def _parse_definition(data: dict[str, Any], default_team: str | None) -> definitions.Definition:
    fields = {name: value for name, value in data.items() if name not in _MISTAKEN_FIELDS}
    fields["team"] = fields.get("team") or default_team
    if labels := fields.get("depends_on"):
        # The definition's validation does not accept refs, so each is replaced by a valid key for it.
        fields["depends_on"] = [REF.sub("ref", label) for label in labels]
    return definitions.parse(fields) | {"depends_on": sorted(set(labels)) if labels else None}
