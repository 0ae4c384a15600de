"""The whole job form."""

from typing import Any

from django import forms

from jobs.admin.jobs.form.alerts import JobAlertsForm, rules_initial
from jobs.admin.jobs.form.base import code_input
from jobs.admin.jobs.form.policies import POLICIES, PolicyForm, policy_initial
from jobs.admin.jobs.form.schedule import ScheduleForm, schedule_initial
from jobs.admin.jobs.form.target import PARTS, READ_AS, TargetForm, target_initial
from jobs.admin.jobs.form.text_formats import unix_newlines
from jobs.definitions import TIME_FIELDS
from jobs.definitions.redaction import visible_target
from jobs.models import Job, JobStatus
from jobs.people import roles
from jobs.scheduler.timetable import zone_or_utc
from runs.access.callers import DEFAULT_TEAM, teams_of
from runs.backend.task_targets import target_defaults
from runs.models.states import Kind

_MOST_TEAMS_SUGGESTED = 100


class JobForm(ScheduleForm, TargetForm, PolicyForm, JobAlertsForm):
    name = forms.CharField(required=False, max_length=200)
    key = forms.CharField(
        required=False,
        widget=code_input(),
        help_text="Optional: your own id for it, unique in the team, for the API and for other jobs to name.",
    )
    team = forms.CharField(required=False, widget=forms.TextInput({"list": "teams", "autocomplete": "off"}))

    use_required_attribute = False  # With no script, the fields of every kind are on show.
    error_fields = {
        "every_seconds": "every",
        **{f"target.{part}": part for parts in PARTS.values() for part in parts},
        **JobAlertsForm.error_fields,
    }

    def __init__(self, user: Any, job: Job | None, data: Any = None) -> None:
        super().__init__(data, initial=policy_initial(job))
        self.job = job
        self.stored_target = (job and job.target) or {}
        own_alerts = job.alerts if job else None
        self.initial.update(rules_initial(own_alerts), alerts="own" if own_alerts else "team")
        if job:
            self.initial.update(schedule_initial(job), name=job.name, key=job.key)
            self.initial.update(target_initial(visible_target(user, job, self.stored_target)))
            del self.fields["team"]
        else:
            names = teams_of(user).order_by("name").values_list("name", flat=True)
            self.teams = list(names[:_MOST_TEAMS_SUGGESTED])
            only = self.teams[0] if len(self.teams) == 1 else ""
            self.initial["team"] = DEFAULT_TEAM if user.is_superuser else only
            self.fields[
                "task"
            ].help_text += (
                " Its queue, priority and backend options replace any defaults that you leave below."
            )
        self._offer_targets(user)

    @property
    def policies(self) -> list[forms.BoundField]:
        return [self[name] for name in POLICIES]

    @property
    def policies_refused(self) -> bool:
        return any(name in self.errors for name in POLICIES)

    def definition(self) -> dict[str, Any]:
        given, target = self.cleaned_data, self._target()
        return {
            "name": self.job.name if self.job and self._untouched("name") else given["name"] or None,
            "key": given["key"] or None,
            "team": given.get("team") or None,
            "target": target,
            **self.schedule_definition(),
            **self._past_times(),
            **self.policy_definition(),
            **self._terms_of_task(target),
            **self.alerts_definition(),
        }

    def _past_times(self) -> dict[str, Any]:
        """Keep the untouched times of a finished job. Read in another zone, they could make it run again."""
        if not (self.job and self.job.status == JobStatus.COMPLETED):
            return {}
        zone, given = zone_or_utc(self.job), self.cleaned_data
        stored = {name: time for name in TIME_FIELDS if (time := getattr(self.job, name))}
        shown = {name: time.astimezone(zone).replace(tzinfo=None) for name, time in stored.items()}
        return {name: time for name, time in stored.items() if given.get(name) == shown[name]}

    def _terms_of_task(self, target: dict[str, Any]) -> dict[str, Any]:
        """Give a new job its task's terms, where the form's defaults were left as they were."""
        terms = {} if self.job else target_defaults(target)
        return {name: value for name, value in terms.items() if name not in self.changed_data}

    def _target(self) -> dict[str, Any]:
        """A form cannot carry every value (a CR, or "" beside null), so a part left alone stays as stored."""
        kind = self.cleaned_data["target"]
        target = dict(self.stored_target) if self.stored_target.get("type") == kind else {"type": kind}
        for part in PARTS[kind]:
            if not (part in target and self._untouched(part) and self._untouched(READ_AS.get(part, part))):
                target[part] = self.cleaned_data[part]
        return target

    def _untouched(self, name: str) -> bool:
        """Whether the field came back as a browser sends what it was shown."""
        shown, sent = (unix_newlines(text or "") for text in (self.initial.get(name), self.data.get(name)))
        if isinstance(self.fields[name].widget, forms.Textarea):
            return shown == sent
        return shown.replace("\n", "") == sent

    def _offer_targets(self, user: Any) -> None:
        allowed: dict[str, bool] = {
            Kind.HTTP: True,
            Kind.COMMAND: user.has_perm(roles.USE_COMMAND),
            Kind.PYTHON: roles.may_use_python(user),
        }
        stored = self.stored_target.get("type")
        kinds = [(kind, label) for kind, label in Kind.choices if allowed[kind] or kind == stored]
        field = self.fields["target"]
        field.widget.choices = kinds
        if len(kinds) < len(Kind):
            field.help_text = "Commands and Python tasks run code on the workers, so each needs a permission."
