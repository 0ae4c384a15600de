import time

from django_tasks import task


@task()
def noop() -> None:
    pass


@task()
def wait(seconds: float) -> None:
    time.sleep(seconds)
