from project.settings import *  # noqa: F403
from project.settings import DATABASES

SHOP_STAGE = "staging"
SHOP_LISTENS = True

if "postgresql" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["ENGINE"] = "scheduler_project.database.postgresql"
