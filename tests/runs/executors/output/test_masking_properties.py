"""Random secrets, escaped in random ways. A failure names the seed that repeats it."""

import base64
import html
import json
import random
import re
import string
import subprocess
import textwrap
from html.entities import codepoint2name
from urllib.parse import quote, quote_plus

import pytest

from runs.executors.output.capture import OutputBuffer
from runs.executors.output.masking import SecretMask

ALPHABETS = [
    string.ascii_letters + string.digits + "+/=",
    string.ascii_letters + string.digits + string.punctuation + " ",
    string.ascii_letters + "\\'\"%&;#$ \n\t\x1b",
    string.ascii_lowercase + "+/ éö\xa0€Ж秘🔑",
]
# Text around the secret, which no alphabet has and no layer below changes.
BEFORE, AFTER = "\x01\x02", "\x03\x04"


def secret(rng, shortest=6):
    alphabet = rng.choice(ALPHABETS)
    while True:
        value = "".join(rng.choices(alphabet, k=rng.randint(shortest, 60))).strip()
        if sum(map(str.isalnum, value)) >= shortest:
            return value


def any_case(rng, text):
    return rng.choice([text.lower(), text.upper()])


def percent(rng, character):
    return any_case(rng, "".join(f"%{byte:02x}" for byte in character.encode()))


def unicode_escape(rng, character):
    units = textwrap.wrap(character.encode("utf-16-be").hex(), 4)
    return "".join(f"\\u{any_case(rng, unit)}" for unit in units)


def entity(rng, character):
    code = ord(character)
    names = [f"#{code}", f"#{any_case(rng, f'x{code:x}')}", codepoint2name.get(code, f"#{code:04}")]
    return f"&{rng.choice(names)};"


def byte_escape(rng, character):
    return "".join(rng.choice(["\\x%02x", "\\%03o"]) % byte for byte in character.encode())


def some_characters(*escapes, letters=False):
    """Return a layer that escapes some characters, and all that would begin an escape or are not ASCII."""

    def chosen(rng, character, share):
        if character in "%&\\" or not character.isascii():
            return True
        return rng.random() < share and (letters or not character.isalnum())

    def layer(rng, text):
        share = rng.choice([0.1, 0.5, 1])
        return "".join(rng.choice(escapes)(rng, each) if chosen(rng, each, share) else each for each in text)

    return layer


LAYERS = [
    lambda rng, text: quote(text, safe=rng.choice(["", "/", "!'()*"])),
    lambda rng, text: quote_plus(text),
    lambda rng, text: json.dumps(text, ensure_ascii=rng.random() < 0.5)[1:-1],
    lambda rng, text: json.dumps(text)[1:-1].replace("/", "\\/").replace("+", "\\u002B"),
    lambda rng, text: html.escape(text),
    lambda rng, text: text.replace("'", rng.choice([r"'\''", "'\"'\"'"])),
    lambda rng, text: re.sub(r"([^\w\n/.-])", r"\\\1", text, flags=re.ASCII),
    lambda rng, text: repr(text)[1:-1],
    lambda rng, text: ascii(text)[1:-1],
    lambda rng, text: repr(text.encode())[2:-1],
    some_characters(percent),
    some_characters(unicode_escape),
    some_characters(entity),
    some_characters(percent, unicode_escape, entity, byte_escape),
]
# This one is only ever the innermost: no program escapes the letters and digits of another's escapes.
ANY_CHARACTER = some_characters(percent, unicode_escape, entity, byte_escape, letters=True)


def escaped(rng, text, most=3):
    innermost = ANY_CHARACTER if rng.random() < 0.3 else rng.choice(LAYERS)
    for layer in [innermost, *rng.choices(LAYERS, k=rng.randrange(most))]:
        text = layer(rng, text)
    return text


def left_after_masking(value, spelling):
    """Return what masking leaves of a spelling, apart from stars and quoting."""
    masked = SecretMask([value]).apply(f"{BEFORE}{spelling}{AFTER}".encode()).decode(errors="replace")
    assert re.fullmatch(rf"{BEFORE}.*\*\*\*.*{AFTER}", masked, re.DOTALL), (value, spelling)
    return re.sub(r"\*\*\*|[\\'\"\n]", "", masked[len(BEFORE) : -len(AFTER)])


def seeded(count):
    for seed in range(count):
        yield seed, random.Random(seed)


def test_a_secret_is_masked_under_any_mixture_of_escapes():
    for seed, rng in seeded(1500):
        value = secret(rng)
        assert left_after_masking(value, escaped(rng, value)) == "", seed


def test_a_secret_is_masked_in_base64_at_any_alignment():
    for seed, rng in seeded(400):
        value, prefix = secret(rng), b"\x05" * rng.randrange(6)
        inner = escaped(rng, value, most=1) if rng.random() < 0.5 else value
        encoded = rng.choice([base64.b64encode, base64.urlsafe_b64encode])(prefix + inner.encode()).decode()
        neighbours = encoded[: (len(prefix) * 4 + 2) // 3]
        rest = "\n".join(re.findall(f".{{1,{rng.choice([20, 64, 76])}}}", encoded[len(neighbours) :]))
        spelling = escaped(rng, rest, most=1) if rng.random() < 0.5 else rest
        assert left_after_masking(value, neighbours + spelling) in (neighbours, ""), seed


def test_a_secret_that_is_cut_off_at_either_end_is_masked():
    for seed, rng in seeded(400):
        value = "".join(rng.choices(ALPHABETS[0], k=40))
        start = rng.randrange(32)
        assert left_after_masking(value, escaped(rng, value[start : rng.randint(start + 8, 40)])) == "", seed


def test_no_fragment_shows_wherever_chunks_and_cuts_fall():
    for seed, rng in seeded(150):
        value = "".join(rng.choices(ALPHABETS[0], k=rng.choice([6, 20, 2000])))
        fillers = ["\x01" * rng.choice([rng.randrange(80), 5000]) for _ in range(3)]
        data = escaped(rng, value, most=2).join(fillers).encode()
        output, step = OutputBuffer(end_bytes=50, mask=SecretMask([value])), rng.choice([7, 100, 65536])
        for start in range(0, len(data), step):
            output.add(data[start : start + step])
        assert re.sub(r"\n\[.*\]\n|\*\*\*|\x01|\\", "", output.text()) == "", seed


def test_text_without_the_secret_is_left_as_it_is():
    for seed, rng in seeded(300):
        text = escaped(rng, secret(rng)).encode()
        assert SecretMask([secret(rng)]).apply(text) == text, seed


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize(
    "script", ["export -p | grep -a -A 99 ZZ=", 'printf "%q" "$ZZ"', 'set -x; : "$ZZ"', "set | grep -a ^ZZ="]
)
def test_a_secret_is_masked_as_bash_quotes_it(script, locale):
    for seed, rng in seeded(12):
        value = secret(rng)
        printed = subprocess.check_output(
            ["/bin/bash", "-c", script], env={"ZZ": value, "LC_ALL": locale}, stderr=subprocess.STDOUT
        )
        masked = SecretMask([value]).apply(printed).decode()
        assert re.fullmatch(r"""((declare -x )?ZZ=|\+ : )?[$'"\\]*\*\*\*['"\\]*\n?""", masked), seed


@pytest.mark.parametrize("unit", ["\\", "%25", "%", "&amp;", "&a", "&\\", "\\ud83d\\", "$'", "a", "'"])
def test_a_long_run_of_one_escape_is_masked_without_rescanning(unit):
    """At this size, a quadratic pattern would run into the test's timeout."""
    run = (unit * (200_000 // len(unit))).encode()
    assert SecretMask(["0123456789"]).apply(run + b" 0123456789") == run + b" ***"
