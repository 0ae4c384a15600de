import pytest

from runs.targets.credentials import find_credentials, is_credential_name

CREDENTIALS = """
    Authorization Proxy-Authorization Cookie X-Api-Key X-Auth-Token PRIVATE-TOKEN X-Hub-Signature-256
    Ocp-Apim-Subscription-Key apiKey clientSecret PGPASSWORD MYSQL_PWD AWS_SECRET_ACCESS_KEY SSHPASS DB_PASS
    BORG_PASSPHRASE GITHUB_TOKEN REDISCLI_AUTH SENTRY_DSN SLACK_WEBHOOK_URL SECRET_KEY_BASE password2 pwd
    OBJECT_STORAGE_SECRET_KEY CACHE_API_KEY
"""
OTHERS = """
    PWD OLDPWD PATH HOME MAILTO JAVA_HOME Accept Content-Type Idempotency-Key PGPASSFILE PASSWORD_FILE
    SSH_AUTH_SOCK GIT_ASKPASS GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM MAX_TOKENS TOKEN_URL KEYBOARD PUBLIC_KEY
"""


@pytest.mark.parametrize("name", CREDENTIALS.split())
def test_names_of_credentials(name):
    assert is_credential_name(name)


@pytest.mark.parametrize("name", OTHERS.split())
def test_names_that_are_not_credentials(name):
    assert not is_credential_name(name)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("postgres://app:pw@db/shop", True),
        ("redis://:pw@cache:6379/0", True),
        ("--url=https://me:p@ss@example.com", True),
        ("postgres://app@db:5432/shop", False),
        ("https://example.com:8443/people/me@example.com", False),
        ("me:pw@example.com", False),
    ],
)
def test_urls_with_a_password(value, expected):
    assert any(find_credentials(value)) is expected
