"""The manual's own commands for backup and restore, and what it says of their result."""

import pytest

from tests.acceptance.deploy.helpers import Api, deliveries, follow, start_all
from tests.support.fleet import kill, stop
from tests.support.programs import find, postgres_folder, skip_missing
from tests.support.waiting import wait_for


@pytest.mark.timeout(600)  # It starts a dozen processes, one after the other.
@pytest.mark.parametrize("kind", ["SQLite", "PostgreSQL"])
def test_a_restore_repeats_fire_times_with_the_same_idempotency_keys_unless_they_are_skipped(
    site, receiver, request, kind
):
    def use_a_new_database():
        if kind == "PostgreSQL":
            site.env["DATABASE_URL"] = request.getfixturevalue("new_database")()

    use_a_new_database()
    if kind == "PostgreSQL":
        site.env["PATH"] = f"{site.env['PATH']}:{postgres_folder()}"
    elif not find("sqlite3"):
        skip_missing("sqlite3", "sqlite3")
    site.run("migrate")
    token = site.run("create_token", "deployer", "--superuser").stdout.strip()
    web, scheduler, worker = start_all(site)
    api = Api(web.url, token)
    api("secrets/SHOP/", "PUT", value="hunter2-hunter2")
    target = {"type": "http", "headers": {"X-Key": "{{secret.SHOP}}"}}
    _, spared = (
        api("jobs/", "POST", key=key, every_seconds=1, target=target | {"url": receiver.url(f"/{key}")})
        for key in ("repeated", "spared")
    )
    receiver.wait_for(2)
    follow(site, f"Back up {kind}")
    lost = api("jobs/", "POST", key="lost", cron="0 0 1 1 *", target={"type": "command", "command": "true"})

    def since_backup(path):
        return {(at, key) for at, key in deliveries(receiver, path) if at[:19] > lost["created_at"][:19]}

    wait_for(lambda: since_backup("/repeated") and since_backup("/spared"))
    stop(web)
    kill(scheduler, worker)  # which leaves SQLite's log behind
    first = {path: since_backup(path) for path in ("/repeated", "/spared")}
    receiver.requests.clear()

    use_a_new_database()
    follow(site, f"Restore {kind}")
    site.run("job", "pause", "spared", "--cancel-waiting")
    site.run("job", "resume", "spared")
    api = Api(start_all(site)[0].url, token)
    assert [job["key"] for job in api("jobs/")["results"]] == ["spared", "repeated"]
    wait_for(lambda: since_backup("/repeated") >= first["/repeated"] and since_backup("/spared"))
    assert not since_backup("/spared") & first["/spared"]
    assert "skipped" in {run["status"] for run in api.runs(spared)}
    assert {request.headers["X-Key"] for request in receiver.requests} == {"hunter2-hunter2"}


def test_backup_and_restore_fail_cleanly_if_the_file_is_missing(site):
    if not find("sqlite3"):
        skip_missing("sqlite3", "sqlite3")
    (folder := site.folder / ".tickbook").mkdir()
    follow(site, "Back up SQLite", fails=True)
    assert not list(site.folder.rglob("*.sqlite3"))
    (log := folder / "tickbook.sqlite3-wal").write_text("The last commits")
    follow(site, "Restore SQLite", fails=True)
    assert list(folder.iterdir()) == [log]
