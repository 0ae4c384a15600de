"""Still on django-tasks, whichever framework the rest of the shop uses."""

from django_tasks import task


@task(takes_context=True)
def context_module(context):
    return type(context).__module__
