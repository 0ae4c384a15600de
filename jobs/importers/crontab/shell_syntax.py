"""Answer two questions about a shell command: whether it is complete, and which program it runs."""

import re
import shlex

_TOKEN = re.compile(r"""\\.|\$\(|(?<![^\s;&|(])#|[()'"`]""", re.DOTALL)
_SUBSTITUTION = re.compile(r"`[^`]*`|\$\([^()]*\)")
_PROGRAM = re.compile(r"[\w./~$@{][\w./~$@{}+-]*")
_OPERATORS = set("();&|")
# These commands only prepare for a line's main program. They are skipped with their arguments.
_SETUP_COMMAND = re.compile(r"cd|test|\[\[?|\.|source|export|set|umask|ulimit|sleep|command|if")
_PREFIXES = {"{", "!", "then", "exec", "nohup"}


def unclosed_token(command: str) -> str | None:
    """Return the quote, backtick or `$(` that is still open at the end of the command."""
    stack: list[str] = []
    position = 0
    while found := _TOKEN.search(command, position):
        token, position = found[0], found.end()
        inside = stack[-1] if stack else ""
        if token == inside and token in '"`':
            stack.pop()
        elif token in ("`", "$("):
            stack.append(token)
        elif inside == '"' or token.startswith("\\"):
            continue
        elif token == "#":
            break
        elif token == "'":
            if not (position := command.find("'", position) + 1):
                return token
        elif token != ")":
            stack.append(token)
        elif inside.endswith("("):
            stack.pop()
    return stack[-1] if stack else None


def main_program(command: str) -> str | None:
    """Return the program that a command runs, with none of its arguments or variables."""
    text, replaced = command[:4096], 1
    while replaced:  # Each pass removes the innermost command substitutions.
        text, replaced = _SUBSTITUTION.subn("''", text)
    words = shlex.shlex(text, posix=True, punctuation_chars=True)
    words.whitespace_split, words.commenters = True, ""
    first_setup, in_arguments = None, False
    try:
        for word in words:
            if word and set(word) <= _OPERATORS:
                in_arguments = False
            elif in_arguments or word in _PREFIXES or re.match(r"\w+=", word):
                continue
            elif _SETUP_COMMAND.fullmatch(word):
                first_setup, in_arguments = first_setup or word, True
            else:
                return word if _PROGRAM.fullmatch(word) else first_setup
    except ValueError:  # A quote is not closed.
        pass
    return first_setup
