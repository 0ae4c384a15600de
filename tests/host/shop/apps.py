import json
import os

from django.apps import AppConfig
from django.conf import settings

from shop import tasks  # Declares tasks before any model can be imported.


class ShopConfig(AppConfig):
    name = "shop"

    def ready(self):
        if settings.SHOP_LISTENS:
            for name in ("task_enqueued", "task_started", "task_finished"):
                getattr(tasks.signals, name).connect(_recorder(name), weak=False)


def _recorder(signal_name):
    def record(sender, task_result, **_):
        heard = {
            "signal": signal_name,
            "sender": sender.__name__,
            "pid": os.getpid(),
            "id": task_result.id,
            "status": task_result.status,
            "errors": [error.exception_class_path for error in task_result.errors],
            "value": task_result.return_value if task_result.status == "SUCCESSFUL" else None,
        }
        with open("signals.jsonl", "a") as file:
            file.write(json.dumps(heard) + "\n")
        if task_result.args == ["break the receiver"] and signal_name != "task_enqueued":
            raise RuntimeError("The receiver is broken.")

    return record
