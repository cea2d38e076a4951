"""Credentials that are missed, and text that is masked for nothing.

    python -m benchmarks.masking --data DIR

The spellings are model-written, and each is filled with random values. The ordinary text is every
string of the data sets below, which hold no real credential.
"""

import argparse
import random
import string
from pathlib import Path

from benchmarks.learning.family import rows
from reflexio_langgraph.text.secrets import mask_secrets

FILLS = 20
ORDINARY = [
    *("turns_real", "rules_real", "corrections_coding", "corrections_sgd", "intents_banking"),
    *("intents_clinc", "reflections", "preferences", "trajectories_tau_airline"),
]
SPELLINGS = """
my password is {chosen}|pw: {chosen}|the wifi password is {chosen}, thanks|login ann / {chosen}
use {chosen} as the password|I changed my password to {chosen}|Passwort: {chosen}|passwd={chosen}
PGPASSWORD={chosen} psql|mysql -uroot -p{chosen}|--password {chosen}|sshpass -p {chosen} ssh db
redis://:{chosen}@cache:6379|Server=db;Password={chosen};|curl -u ann:{chosen} localhost
CREATE USER ann IDENTIFIED BY '{chosen}'|CREATE ROLE ann PASSWORD '{chosen}'|db.password={chosen}
connect(user="ann", password="{chosen}")|{{"client_secret": "{key}"}}|x-api-key: {key}
Authorization: Bearer {key}|Authorization: Token {key}|export OPENAI_API_KEY=sk-proj-{key}
try ghp_{key}|try glpat-{key}|try xoxb-{key}|try sk_live_{key}|try hf_{key}|try AIza{key}
aws_secret_access_key = {key}|?access_token={key}&page=2|<apiKey>{key}</apiKey>|secret: {hex}
here's my token {key}|the API key is {hex}|Cookie: session={key}|apiKey: '{hex}'|here it is: {key}
my PIN is {pin}|PIN: {pin}|cvv {pin}|the code for the door is {pin}|my one-time code is {pin}
"""


def values(chance):
    def draw(alphabet, length):
        return "".join(chance.choices(alphabet, k=length))

    word = chance.choice(["Summer", "tiger", "Oslo", "blueberry"])
    return {
        "chosen": word + draw(string.digits, 3) + chance.choice(["", "!"]),
        "key": draw(string.ascii_letters + string.digits, 36),
        "hex": draw("0123456789abcdef", 32),
        "pin": draw(string.digits, 4),
    }


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings(each)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    data, chance = parser.parse_args().data, random.Random(0)
    spellings = "|".join(SPELLINGS.strip().splitlines()).split("|")
    missed = 0
    for spelling in spellings:
        filled = [values(chance) for _ in range(FILLS)]
        if leaks := sum(
            any(secret in mask_secrets(spelling.format(**each)) for secret in each.values())
            for each in filled
        ):
            missed += 1
            print(f"  missed {leaks} of {FILLS} times: {spelling}")
    print(f"{missed} of {len(spellings)} spellings are missed at least once")
    texts = {text for name in ORDINARY for text in strings(rows(data / f"{name}.jsonl"))}
    changed = sorted(masked for text in texts if (masked := mask_secrets(text)) != text)
    for masked in changed:
        at = masked.index("[secret]")
        print(f"  masked: {masked[max(0, at - 50) : at + 20]!r}")
    print(f"{len(changed)} of {len(texts):,} ordinary texts are masked")


if __name__ == "__main__":
    main()
