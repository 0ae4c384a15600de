"""Every block of the README and docs/ is followed as a reader would, or is in `listed.py`."""

import json
import os

import pytest

from tests.acceptance.manual.listed import LISTED, Covered, followed, listed
from tests.acceptance.manual.pages import PAGES, ROOT, Block, blocks
from tests.acceptance.manual.reader import WAYS, Reader
from tests.support.deployment import Deployment
from tests.support.mailbox import Mailbox
from tests.support.waiting import wait_for

# These have a test of their own below, which also looks at what came of the examples.
_LOOKED_AFTER = {"README.md", "docs/django.md", "docs/guarantees.md", "docs/monitoring.md", "docs/targets.md"}


@pytest.fixture
def mailbox():
    with Mailbox() as mailbox:
        yield mailbox


@pytest.fixture
def reader_of(mailbox, fresh_install, tmp_path):
    fresh_install.env["EMAIL_URL"] = mailbox.url
    return lambda blocks: Reader(fresh_install, tmp_path, blocks)


@pytest.fixture(scope="module")
def data_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("migrated")
    Deployment(folder, folder, {"PATH": os.environ["PATH"]}).run("migrate")
    return folder / ".tickbook"


@pytest.fixture
def follow(reader_of, data_folder):
    def follow(page):
        reader = reader_of(followed(page))
        reader.start_tickbook(None if page == "README.md" else data_folder)
        reader.follow()
        return reader

    return follow


def test_every_block_is_followed_or_listed():
    unknown = [str(block) for page in PAGES for block in followed(page) if block.language not in WAYS]
    assert not unknown, "Teach reader.py to follow these, or add them to listed.py."


def test_every_listed_block_and_its_test_exist():
    for page, entries in LISTED.items():
        for beginning, why in entries.items():
            assert listed(page, beginning)
            if isinstance(why, Covered):
                assert (f"def {why.test}" if why.test else "") in (ROOT / why.file).read_text()


@pytest.mark.parametrize("page", [page for page in PAGES if followed(page) and page not in _LOOKED_AFTER])
def test_the_examples_work(follow, page):
    assert not any(block.file for block in followed(page)), "Give the page a test that uses its files."
    follow(page)


def test_the_readme_leads_to_runs_that_succeed(follow):
    api = follow("README.md").api
    jobs = api("jobs/")["results"]
    assert [job["key"] for job in jobs] == ["disk", "example"]
    wait_for(lambda: all(any(run["status"] == "succeeded" for run in api.runs(job)) for job in jobs))


def test_the_test_alert_arrives(follow, mailbox):
    follow("docs/monitoring.md")
    assert wait_for(lambda: mailbox.messages)[0]["To"] == "oncall@example.com"


def test_the_python_target_runs_its_task(follow):
    reader = follow("docs/targets.md")
    (job,) = (job for job in reader.jobs if job["target"]["type"] == "python")
    reader.api(f"jobs/{job['id']}/", "PATCH", queue="only-this")
    run = reader.api(f"jobs/{job['id']}/run/", "POST")
    reader.site.run("run_worker", "--once", "--queues=only-this")
    assert reader.api(f"runs/{run['id']}/")["result"] == {"pages": 12}


_ASK_THE_PROJECT = """
import json
from django.contrib.auth.models import User
from django.test import Client

client = Client(headers={"Host": "localhost"})
client.force_login(User.objects.get(username="robot"))
get = lambda path: client.get(f"/tickbook/{path}")
print(json.dumps({
    "result": get("api/v1/runs/1/").json()["result"],
    "jobs": {job["key"]: job["status"] for job in get("api/v1/jobs/").json()["results"]},
    "routes": [get(path).status_code for path in ("healthz", "metrics", "api/v1/docs/")],
}))
"""


def test_a_new_django_project_gets_tasks_jobs_and_routes(reader_of):
    reader = reader_of(followed("docs/django.md"))
    reader.start_project()
    reader.follow()
    reader.run("python", "manage.py", "run_worker", "--once")
    assert json.loads(reader.evaluate(_ASK_THE_PROJECT)) == {
        "result": "Welcome, user 7",
        "jobs": {"remind:7": "cancelled", "remind:8:daily": "active"},
        "routes": [200, 200, 200],
    }


_MODELS = """
class Done(models.Model):
    key = models.CharField(max_length=200, unique=True)

def create_invoices():
    with open("invoices", "a") as file:
        file.write("created ")
"""
_TWICE = """
@task
def twice():
    send_invoices.call()
    send_invoices.call()
"""


def test_the_idempotent_task_acts_once_for_a_run(reader_of):
    reader = reader_of(followed("docs/guarantees.md"))
    reader.start_project()
    reader.write("settings.py", next(block for block in blocks("docs/django.md") if block.file).text)
    reader.write("shop/models.py", _MODELS)
    reader.follow()
    reader.write("shop/tasks.py", _TWICE)
    reader.evaluate(
        "from django.core.management import call_command\n"
        "from shop.tasks import twice\n"
        "call_command('makemigrations', 'shop'); call_command('migrate'); twice.enqueue(); twice.enqueue()"
    )
    reader.run("python", "manage.py", "run_worker", "--once")
    assert (reader.site.folder / "invoices").read_text() == "created created "


def test_a_wrong_example_is_noticed(reader_of, data_folder):
    wrong = [
        ("sh", "false\ntrue\n"),
        ("sh", "false && true\n"),
        ("sh", 'echo "$NEVER_SET"\n'),
        ("sh", "tickbook run_worker --help # on a page with https://example.com\n"),
        ("python", ">>> 1 + 1\n3\n"),
        ("ini", "TICKBOOK_LEASE_SECONDS=1\n"),
        ("ini", "TICKBOOK_LEASE=30\n"),
        ("text", "Never printed\n"),
        ("sh", "curl http://127.0.0.1:8000/api/v1/jobs/ | cat\n"),
    ]
    reader = reader_of([Block("a page", 1, *each) for each in wrong])
    reader.start_tickbook(data_folder)
    for block in reader.blocks:
        with pytest.raises(AssertionError):
            WAYS[block.language](reader, block)
