from tests.support.api_fixtures import api, fresh_rate_limit, member, root, stores_nothing, world  # noqa: F401
