import pytest

from tests.integration.secrets.store import OLD


@pytest.fixture(autouse=True)
def _one_key(settings):
    settings.TICKBOOK_ENCRYPTION_KEYS = [OLD]
