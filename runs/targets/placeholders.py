"""How a secret is named in text, as `{{secret.NAME}}`, and the values that fill those places."""

import re
from collections.abc import Callable, Iterable, Mapping

SECRET_NAME_PATTERN = "[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}"
SECRET_NAME = re.compile(rf"\A{SECRET_NAME_PATTERN}\Z")
SECRET_NAME_RULE = "Use up to 100 letters, digits and _ . -, not beginning with . or -."
MAX_BYTES_TOGETHER = 128 * 1024

PLACEHOLDER = re.compile(rf"\{{\{{ *secret\.({SECRET_NAME_PATTERN}) *\}}\}}")
_NEAR_MISS = re.compile(r"\{\{\s*secrets?\s*\.", re.IGNORECASE)


class UnusableSecret(ValueError):
    """A secret cannot be filled in. The message has its name, and never its value."""

    def __init__(self, name: str, why: str) -> None:
        super().__init__(f"The secret {name} {why}")
        self.why = why


class SecretValues(dict[str, str]):
    """Opened secrets by name. Asking for any other raises Unusable, which says why it is not here."""

    def __init__(self, opened: Mapping[str, str] = {}, problems: Mapping[str, str] = {}) -> None:
        super().__init__(opened)
        self._problems = problems

    def only(self, names: Iterable[str]) -> "SecretValues":
        """One attempt's share. It is bounded, since masking it holds up a worker's other runs."""
        share = {name: self[name] for name in names if name in self}
        if sum(len(value.encode()) for value in share.values()) > MAX_BYTES_TOGETHER:
            why = f"and the target's others have more than {MAX_BYTES_TOGETHER:,} bytes together."
            return SecretValues({}, {**self._problems, **dict.fromkeys(share, why)})
        return SecretValues(share, self._problems)

    def __missing__(self, name: str) -> str:
        raise UnusableSecret(name, self._problems.get(name, "does not exist in this team."))

    def __repr__(self) -> str:
        return f"<secrets {sorted(self)}>"


def secret_names_in(text: str) -> set[str]:
    return set(PLACEHOLDER.findall(text))


def is_malformed(text: str) -> bool:
    """Whether something was meant as a placeholder, and would be sent as it stands."""
    return bool(_NEAR_MISS.search(PLACEHOLDER.sub("-", text)))


def fill_placeholders(text: str, values: Mapping[str, str], encode: Callable[[str], str] = str) -> str:
    """In one pass, so that a value which looks like a placeholder stays as it is."""
    return PLACEHOLDER.sub(lambda found: encode(values[found[1]]), text)
