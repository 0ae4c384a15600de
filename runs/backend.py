from django_tasks.backends.immediate import ImmediateBackend


class TickbookBackend(ImmediateBackend):
    pass
