"""A job's definition: the fields that its owner sets, as one dict.

The API, the console, YAML files and `jobs.schedule` all produce this dict. Its fields are declared in
`jobs.models.definition`. The package also holds what is derived from a stored definition: its redacted
form, the hosts to which it sends secrets, and the search for jobs.
"""

from jobs.definitions.convert import (
    definition_of,
    describe_policies,
    differences,
    non_default_values,
    to_columns,
    values_differ,
)
from jobs.definitions.fields import (
    BOOLEAN_FIELDS,
    DEFAULTS,
    FIELDS,
    NULLABLE_POLICIES,
    NUMBER_FIELDS,
    OPTION_FIELDS,
    SCHEDULE_KINDS,
    TIME_FIELDS,
    TIMED_ONLY_FIELDS,
    Definition,
)
from jobs.definitions.parsing import DefinitionSerializer, parse, parse_patch, resolve_time, schedule_errors
from jobs.models.definition import KEY_PATTERN, KEY_RULE, MAX_INTERVAL_SECONDS

__all__ = [
    "BOOLEAN_FIELDS",
    "DEFAULTS",
    "FIELDS",
    "KEY_PATTERN",
    "KEY_RULE",
    "MAX_INTERVAL_SECONDS",
    "NULLABLE_POLICIES",
    "NUMBER_FIELDS",
    "OPTION_FIELDS",
    "SCHEDULE_KINDS",
    "TIMED_ONLY_FIELDS",
    "TIME_FIELDS",
    "Definition",
    "DefinitionSerializer",
    "definition_of",
    "describe_policies",
    "differences",
    "non_default_values",
    "parse",
    "parse_patch",
    "resolve_time",
    "schedule_errors",
    "to_columns",
    "values_differ",
]
