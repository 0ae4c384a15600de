from jobs.models import Job

FILE = """
    jobs:
      - key: dump
        cron: "@daily"
        target: {type: command, command: dump, env: {PGPASSWORD: "%s"}}
        alerts: {webhooks: ["https://chat.example.com/%s"]}
"""


def test_a_plan_names_a_changed_credential_without_its_value(shell):
    shell.sync(FILE % ("hunter2", "hunter2"))
    plan = shell.sync(FILE % ("hunter3", "hunter3")).out
    assert "target.env.PGPASSWORD: *** -> ***" in plan
    assert "hunter" not in plan


def test_a_file_with_redacted_values_keeps_the_stored_ones(shell):
    shell.sync(FILE % ("hunter2", "hunter2"))
    shell.sync(FILE % ("***", "***"))
    job = Job.objects.get()
    assert job.target["env"] == {"PGPASSWORD": "hunter2"}
    assert job.alerts["webhooks"] == ["https://chat.example.com/hunter2"]
