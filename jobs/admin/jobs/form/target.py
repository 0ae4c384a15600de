"""The fields that say what a job does."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from django import forms

from jobs.admin.jobs.form import text_formats
from jobs.admin.jobs.form.base import ConditionalForm, code_input, code_textarea
from jobs.admin.jobs.form.text_formats import MultilineField
from runs.admin.common.target_display import pretty_json
from runs.models.states import Kind
from runs.targets import METHODS

# Each part of a target has a field of the same name.
PARTS: dict[str, tuple[str, ...]] = {
    Kind.HTTP: ("url", "method", "headers", "body", "signing_secret"),
    Kind.COMMAND: ("command", "stdin", "env", "cwd", "user", "cron_env"),
    Kind.PYTHON: ("task", "args", "kwargs"),
}
# The field that says how a part's text is to be read. It is declared, and so cleaned, before that part.
READ_AS = {"body": "body_format", "command": "command_format"}


class TargetForm(ConditionalForm):
    target = forms.ChoiceField(
        label="Kind of target", choices=Kind.choices, initial=Kind.HTTP, widget=forms.RadioSelect
    )

    method = forms.ChoiceField(choices=[(method, method) for method in METHODS], initial="POST")
    url = forms.CharField(label="URL", widget=code_input("https://"))
    headers = MultilineField(widget=code_textarea(2), help_text="One a line, as Name: value.")
    body_format = forms.ChoiceField(
        label="Send the body as", choices={"json": "JSON", "text": "Text, as it is"}
    )
    body = MultilineField(widget=code_textarea(4), help_text="Empty for none.")

    signing_secret = forms.CharField(
        required=False,
        widget=code_input(),
        help_text="The name of a team's secret that holds a whsec_ key. Empty for unsigned requests.",
    )

    command_format = forms.ChoiceField(
        label="Run it", choices={"shell": "In a shell, as cron does", "list": "With no shell"}
    )
    command = MultilineField(
        required=True,
        widget=code_textarea(3),
        help_text="With no shell, it is split at spaces outside quotes, and nothing is expanded.",
    )
    stdin = MultilineField(label="Standard input", widget=code_textarea(2))
    env = MultilineField(
        label="Environment",
        widget=code_textarea(2),
        help_text=r'One a line, as NAME=value. For line breaks or outer spaces, quote it: NAME="a\nb ".',
    )
    cwd = forms.CharField(label="Working directory", required=False, widget=code_input())
    user = forms.CharField(
        label="Run as",
        required=False,
        widget=code_input(),
        help_text="A Unix user; empty for the worker's. Only a worker that runs as root can switch.",
    )
    cron_env = forms.ChoiceField(
        label="Other variables come from",
        required=False,
        choices={
            "": "The worker",
            "debian": "Debian's cron",
            "cronie": "cronie",
            "busybox": "BusyBox's crond",
        },
    )

    task = forms.CharField(
        widget=code_input("shop.tasks.send_report"), help_text="The path of a function declared with @task."
    )
    args = MultilineField(label="Arguments", widget=code_textarea(2, "[]"), help_text="A JSON list.")
    kwargs = MultilineField(
        label="Keyword arguments", widget=code_textarea(3, "{}"), help_text="A JSON object."
    )

    def kinds(self) -> Iterator[tuple[str, Mapping[str, Sequence[str]]]]:
        yield from super().kinds()
        yield "target", {kind: [*parts, *(READ_AS.get(p, p) for p in parts)] for kind, parts in PARTS.items()}

    def clean_headers(self) -> dict[str, str]:
        return text_formats.read_headers(self.cleaned_data["headers"])

    def clean_body(self) -> Any:
        text = self.cleaned_data["body"]
        return (
            text_formats.read_json(text, None)
            if self.cleaned_data.get("body_format") == "json"
            else text or None
        )

    def clean_signing_secret(self) -> str | None:
        return self.cleaned_data["signing_secret"] or None

    def clean_command(self) -> str | list[str]:
        text: str = self.cleaned_data["command"]
        try:
            return shlex.split(text) if self.cleaned_data.get("command_format") == "list" else text
        except ValueError as error:
            raise forms.ValidationError(f"This cannot be split into words. {error}.") from None

    def clean_stdin(self) -> str | None:
        return self.cleaned_data["stdin"] or None

    def clean_env(self) -> dict[str, str]:
        return text_formats.read_env(self.cleaned_data["env"])

    def clean_cwd(self) -> str | None:
        return self.cleaned_data["cwd"] or None

    def clean_user(self) -> str | None:
        return self.cleaned_data["user"] or None

    def clean_cron_env(self) -> str | None:
        return self.cleaned_data["cron_env"] or None

    def clean_args(self) -> Any:
        return text_formats.read_json(self.cleaned_data["args"], [])

    def clean_kwargs(self) -> Any:
        return text_formats.read_json(self.cleaned_data["kwargs"], {})


def target_initial(target: Mapping[str, Any]) -> dict[str, Any]:
    initial = {"target": target["type"], **{name: target[name] for name in PARTS[target["type"]]}}
    if target["type"] == Kind.HTTP:
        body = target["body"]
        initial["headers"] = text_formats.write_headers(target["headers"])
        initial["body_format"] = "text" if isinstance(body, str) else "json"
        initial["body"] = body if body is None or isinstance(body, str) else pretty_json(body)
    elif target["type"] == Kind.COMMAND:
        listed = isinstance(target["command"], list)
        initial["command_format"] = "list" if listed else "shell"
        initial["command"] = shlex.join(target["command"]) if listed else target["command"]
        initial["env"] = text_formats.write_env(target["env"])
    else:
        initial |= {name: pretty_json(target[name]) if target[name] else "" for name in ("args", "kwargs")}
    return initial
