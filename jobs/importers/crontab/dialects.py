"""Where the crons disagree about a crontab. What each gives a job is in `runs.executors.command.environment`."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Dialect:
    name: str
    collapses_backslashes: bool = False  # `\\` in a command is one backslash
    trims_quoted_values: bool = False  # a value loses its trailing blanks even inside quotes
    cron_tz: bool = False  # CRON_TZ is the zone of later schedules
    random_times: bool = False  # RANDOM_DELAY, and ranges such as 6~15
    fixed_variables: tuple[str, ...] = ("LOGNAME",)  # a crontab cannot set these

    @property
    def busybox(self) -> bool:
        """Return whether this is BusyBox's crond, which shares little grammar with the other two."""
        return self.name == "busybox"


DIALECTS = {
    "debian": Dialect("debian", collapses_backslashes=True, trims_quoted_values=True),
    "cronie": Dialect("cronie", cron_tz=True, random_times=True, fixed_variables=("LOGNAME", "USER")),
    "busybox": Dialect("busybox"),
}
# With no --dialect, two forms that Debian's cron silently ignores keep the meaning that their author wrote.
DEFAULT = replace(DIALECTS["debian"], cron_tz=True, trims_quoted_values=False)
