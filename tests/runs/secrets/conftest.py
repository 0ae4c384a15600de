import pytest

from tests.support.secret_store import OLD


@pytest.fixture(autouse=True)
def _one_key(settings):
    settings.TICKBOOK_ENCRYPTION_KEYS = [OLD]
