from jobs.models import Job
from tests.support.browser import JOBS


def test_a_commands_user_is_saved_shown_and_cleared(console):
    typed = {"name": "Report", "cron": "0 6 * * *", "target": "command", "command": "id"}
    assert "user" in console.submit(f"{JOBS}add/", **typed, user="a b").errors
    page = console.submit(f"{JOBS}add/", **typed, user="www-data", cron_env="cronie")
    assert "Runs as www-data" in page.text
    job = Job.objects.get()
    assert (job.target["user"], job.target["cron_env"]) == ("www-data", "cronie")
    console.submit(f"{JOBS}{job.pk}/change/", user="", cron_env="")
    job.refresh_from_db()
    assert (job.target["user"], job.target["cron_env"]) == (None, None)
