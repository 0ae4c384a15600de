from runs.access.callers import Caller
from runs.secrets import decryption, operations
from tests.support.stepping import START

OLD, NEW = "o" * 32, "n" * 32
CALLER = Caller("tester", START)


def put(name, value, team=None):
    return operations.put(CALLER, name, value, team)[0]


def value_of(secret):
    return decryption.decrypt_for_team(secret.team_id, [secret.name])[secret.name]
