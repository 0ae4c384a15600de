import pytest
from django.core.management import CommandError, call_command
from django.db import OperationalError
from django.db.migrations.recorder import MigrationRecorder

from runs.errors import Invalid
from runs.management.base import TickbookCommand


class FailingCommand(TickbookCommand):
    def __init__(self, error):
        super().__init__()
        self.error = error

    def handle(self, *args, **options):
        raise self.error


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("error", "line"),
    [
        (Invalid({"cron": "Too\nlong."}), r"\Acron: Too long\.\Z"),
        (OperationalError("it broke\n\tA hint."), r"\ADatabase .+: it broke\Z"),
    ],
)
def test_a_failure_becomes_one_line(error, line):
    with pytest.raises(CommandError, match=line):
        call_command(FailingCommand(error))


@pytest.mark.django_db
def test_one_missing_migration_stops_a_command_before_it_begins():
    MigrationRecorder.Migration.objects.filter(app="sessions").delete()
    with pytest.raises(CommandError, match="lacks migrations"):
        call_command(FailingCommand(AssertionError()))


def test_the_system_checks_pass():
    call_command("check", fail_level="WARNING")
