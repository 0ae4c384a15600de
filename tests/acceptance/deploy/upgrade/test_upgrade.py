"""Data that a release's own code stored is migrated, reads as before, and goes on working."""

import re

import pytest

from tests.acceptance.deploy.upgrade.releases import RELEASES
from tests.acceptance.deploy.upgrade.sample_data import IMPORT, LARGE_BODY, PASSWORD, SECRET, SYNC, Shop
from tests.acceptance.deploy.upgrade.snapshots import Console, differences, read_all
from tests.support.fleet import stop
from tests.support.receiver import Reply
from tests.support.waiting import wait_for

pytestmark = pytest.mark.timeout(900)  # Each starts some twenty processes, one after the other.

TODAY = {"PYTHONPATH": None, "PYTHONSAFEPATH": None}
UNFINISHED_HOSTS = """
from runs.models import Run
print(*{run.host or "none" for run in Run.objects.filter(kind="http", finished_at=None)})
"""


@pytest.fixture(params=RELEASES, ids=lambda release: release.version)
def release(request):
    return request.param


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def shop(request, release, site, receiver, tmp_path):
    """An empty installation of the release."""
    if request.param == "PostgreSQL":
        site.env["DATABASE_URL"] = request.getfixturevalue("new_database")()
    # PYTHONSAFEPATH keeps manage.py from importing the code beside it.
    site.env |= {"PYTHONPATH": str(release.unpack(tmp_path)), "PYTHONSAFEPATH": "1"}
    site.run("migrate")
    assert site.run("shell", "-v0", "-c", "import runs; print(runs.__file__)").stdout.startswith(
        str(tmp_path)
    )
    return Shop(site, receiver)


def start_release(site):
    processes = [
        site.gunicorn(),
        site.start("run_scheduler"),
        site.start("run_worker", "--queues=default,stock"),
    ]
    for process in processes[1:]:
        process.wait_for_log("is running")
    return processes


def switch_to_today(shop, old_web):
    stop(old_web)
    shop.site.env |= TODAY
    shop.site.run("migrate")
    shop.api.url = shop.console.url = shop.site.web()


def test_an_upgrade_keeps_every_value_and_all_work_goes_on(release, shop):
    web, *loops = start_release(shop.site)
    shop.fill(web, *loops)
    (shop.site.folder / "export.yaml").write_text(shop.site.run("export_jobs").stdout)
    before = read_all(web.url, shop.tokens)
    switch_to_today(shop, web)

    lost = differences(before, read_all(shop.api.url, shop.tokens))
    unmeant = [line for line in lost if not any(re.match(changed, line) for changed in release.changed)]
    assert not unmeant, "\n".join(unmeant)
    hosts = shop.site.run("shell", "-v0", "-c", UNFINISHED_HOSTS).stdout.split()
    assert hosts == [f"127.0.0.1:{shop.receiver.port}"]
    check_console(release, shop, before)
    check_sets(release, shop)
    check_work_goes_on(shop)


def test_the_release_keeps_working_while_and_after_the_database_is_migrated(shop):
    web, *loops = start_release(shop.site)
    shop.site.run("migrate", env=TODAY)
    shop.fill(web, *loops)
    # Workers are replaced last, so the old ones run beside new schedulers for a while.
    release_env = {name: shop.site.env[name] for name in TODAY}
    switch_to_today(shop, web)
    check_work_goes_on(shop, worker_env=release_env)


def test_a_worker_of_the_release_fails_no_run_whose_target_is_large(shop):
    site, receiver = shop.site, shop.receiver
    release_env = {name: site.env[name] for name in TODAY}
    old_worker = site.start("run_worker")
    old_worker.wait_for_log("is running")
    site.env |= TODAY
    site.run("migrate")
    shop.add_people(site.web())
    shop.add("large", {"type": "http", "url": receiver.url("/large"), "body": LARGE_BODY}, max_attempts=1)

    # While it is listed, each run gets a copy of its target.
    shop.act("large", "run")
    shop.wait("large", "succeeded")
    stop(old_worker)

    # If it comes back after its row has been pruned, it cannot claim a run that has no copy.
    site.run("shell", "-c", "from runs.models import Process; Process.objects.all().delete()")
    shop.act("large", "run")
    site.start("run_worker", env=release_env).wait_for_log("A step failed")
    assert shop.statuses("large") == ["succeeded", "waiting"]
    site.start("run_worker")
    shop.wait("large", "succeeded", "succeeded")
    assert [request.body.decode() for request in receiver.requests] == [LARGE_BODY] * 2


def check_console(release, shop, before):
    if release.ends_logins:
        shop.console.log_in("admin", PASSWORD)
    opened = shop.console.open_every_page()
    assert opened >= {f"/admin/tickbook_jobs/job/{job['id']}/" for job in before["root jobs"]}
    assert opened >= {f"/admin/tickbook_runs/run/{run['id']}/" for run in before["root runs"]}
    Console(shop.api.url).log_in("admin", PASSWORD)


def check_sets(release, shop):
    """The release's export, and the files that it synced, change no job."""

    def jobs(field):
        return {job["id"]: job[field] for job in shop.api("jobs/")["results"]}

    def check_unchanged(*command):
        before = jobs("version")
        plan = shop.site.run(*command, "--prune").stdout
        assert jobs("version") == before, plan
        assert re.search(r"^Set \w+: \d+ unchanged(, \d+ left alone)?\.$", plan, re.MULTILINE), plan

    check_unchanged("sync_jobs", "export.yaml", "--set=exported")
    check_unchanged(*SYNC)
    if release.import_updates_jobs:
        before = jobs("key"), jobs("next_run_at")
        shop.site.run(*IMPORT)
        assert (jobs("key"), jobs("next_run_at")) == before
    check_unchanged(*IMPORT)


def check_work_goes_on(shop, worker_env=None):
    site, receiver, api = shop.site, shop.receiver, shop.api
    receiver.requests.clear()
    (site.folder / "go").touch()
    site.start("run_scheduler")
    site.start("run_worker", "--queues=*,web1", env=worker_env)

    for key in ("waiting", "large", "plain", "due", "orders", "report", "downstream"):
        shop.wait(key, "succeeded")
    for key in ("missed", "backfilled", "backfill-asked"):
        shop.wait(key, *["succeeded"] * 3)
    shop.wait("running", "succeeded", "succeeded")
    abandoned = api(f"runs/{api.runs(shop.jobs['running'])[-1]['id']}/")
    assert [attempt["outcome"] for attempt in abandoned["attempts"]] == ["lost", "succeeded"]

    def task_results():
        tasks = [run for run in api("runs/?page_size=1000")["results"] if run["trigger"] == "enqueue"]
        return [api(f"runs/{run['id']}/")["result"] for run in reversed(tasks)]

    wait_for(lambda: task_results() == [3, 7, 11, None], 90)

    # What was told to wait still waits.
    assert shop.statuses("held") == shop.statuses("retrying") == ["waiting"]
    api("queues/closed/", "PUT", paused=False)
    shop.wait("held", "succeeded")
    wait_for(lambda: api("jobs/by-key/resting/?team=sales")["status"] == "active", 90)
    assert api("jobs/by-key/paused/?team=sales")["status"] == "paused"

    wait_for(lambda: "unreported" in shop.incidents(), 90)
    for key in ("failed", "unreported"):
        receiver.script(f"/{key}", Reply())
        shop.act(key, "run")
    wait_for(lambda: not shop.incidents() & {"failed", "unreported", "missed"}, 90)

    def alerts():
        sent = [request.json()["alerts"] for request in list(receiver.requests) if request.path == "/alerts"]
        return {(alert["event"], alert["job_name"]) for alerts in sent for alert in alerts}

    expected = {("failed", "unreported"), ("recovered", "failed"), ("recovered", "missed")}
    wait_for(lambda: alerts() >= expected and "test" in dict(alerts()), 90)

    calls = [request for request in receiver.requests if request.path != "/alerts"]
    credentials = {request.headers["X-Shop"] or request.headers["Authorization"] for request in calls}
    assert credentials == {SECRET, "Bearer second"}
    assert [request.body.decode() for request in calls if request.path == "/large"] == [LARGE_BODY]
    assert len({request.headers["Idempotency-Key"] for request in calls}) == len(calls)
    assert not {"/completed", "/stock", "/upstream", "/skipped"} & {request.path for request in calls}

    imported = {job["cron"]: job["id"] for job in api("jobs/?queue=web1")["results"]}
    for cron, words in (("15 3 29 2 *", ["two", "lines"]), ("45 5 29 2 *", [])):
        run = api(f"jobs/{imported[cron]}/run/", "POST")
        path = f"runs/{run['id']}/"
        wait_for(lambda path=path: api(path)["finished_at"], 90)
        (attempt,) = api(path)["attempts"]
        assert (attempt["outcome"], attempt["output"].split()) == ("succeeded", words)

    for process in site.processes:
        assert "A step failed" not in process.log
        assert "Internal Server Error: " not in process.log
