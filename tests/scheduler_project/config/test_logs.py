import json
import logging
import os
import subprocess
import sys

from scheduler_project.config.logs import TextFormatter


def test_a_users_text_cannot_forge_a_log_line():
    record = logging.makeLogRecord({"msg": "a\nERROR forged", "run": 7})
    assert TextFormatter().format(record).endswith("run=7 a ERROR forged")


def test_a_jobs_output_cannot_control_the_terminal_that_shows_the_log():
    record = logging.makeLogRecord({"msg": "Größe\x1b[2J\nERROR \u202egone", "job": 3})
    assert TextFormatter().format(record).endswith(r" job=3 Größe\x1b[2J ERROR \u202egone")


def test_gunicorns_own_lines_take_the_format_of_the_env_file_and_leave_the_environment_alone(tmp_path):
    (tmp_path / "env").write_text("TICKBOOK_LOG_FORMAT=json\n")
    program = (
        "import os, gunicorn.config; config = gunicorn.config.Config();"
        "config.set('logger_class', 'scheduler_project.web_log.Logger');"
        "config.logger_class(config).critical('Format: %s', os.environ.get('TICKBOOK_LOG_FORMAT'))"
    )
    env = {"TICKBOOK_ENV_FILE": str(tmp_path / "env"), "PYTHONPATH": os.pathsep.join(sys.path)}
    ran = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, check=True)
    expected = {"level": "CRITICAL", "logger": "gunicorn.error", "message": "Format: None"}
    assert expected.items() <= json.loads(ran.stderr).items()
