"""How the crons differ in reading a crontab. The variables that each sets are in `runs.executors`."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Dialect:
    name: str
    collapses_backslashes: bool = False  # `\\` in a command is one backslash.
    trims_quoted_values: bool = False  # A value loses its trailing blanks even inside quotes.
    cron_tz: bool = False  # CRON_TZ sets the time zone of later schedules.
    random_times: bool = False  # It supports RANDOM_DELAY, and ranges such as 6~15.
    fixed_variables: tuple[str, ...] = ("LOGNAME",)  # A crontab cannot set these.

    @property
    def busybox(self) -> bool:
        """Return whether this is BusyBox's crond, which shares little grammar with the other two."""
        return self.name == "busybox"


DIALECTS = {
    "debian": Dialect("debian", collapses_backslashes=True, trims_quoted_values=True),
    "cronie": Dialect("cronie", cron_tz=True, random_times=True, fixed_variables=("LOGNAME", "USER")),
    "busybox": Dialect("busybox"),
}
# Without --dialect, two forms that Debian's cron silently ignores mean what their author intended.
DEFAULT_DIALECT = replace(DIALECTS["debian"], cron_tz=True, trims_quoted_values=False)
