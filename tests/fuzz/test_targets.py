"""A short seeded pass over every fuzz target, and the inputs that longer runs have found."""

import re
from random import Random

import pytest

from tests.fuzz.targets import TARGETS, WORDS

ROUNDS = 60

KUBECONFIG = b"{users: [{user: {token: t}}], clusters: [{cluster: {%s}}]}"
FOUND = [
    ("kubeconfig", KUBECONFIG % b'server: "https://127.0.0.1:1/\\0"'),
    ("kubeconfig", KUBECONFIG % b'server: "https://127.0.0.1:1", tls-server-name: "a\\0"'),
    ("kubeconfig", KUBECONFIG % b'server: "https://127.0.0.1:1", tls-server-name: .a'),
    ("jinja", b"{{ v1.get(__debug__=1) }}"),
]


def mutate(sample, random):
    """Replace, insert or drop a few words, which leaves most of the syntax whole."""
    pieces = re.findall(rb"[\w./-]+|\W", sample)
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(pieces) + 1)
        pieces[at : at + random.randint(0, 1)] = [random.choice(random.choice([WORDS, WORDS, pieces, [b""]]))]
    return b"".join(pieces)


@pytest.mark.parametrize("name", TARGETS)
def test_no_mutation_of_a_sample_breaks_its_parser(name):
    (run, samples), random = TARGETS[name], Random(name)
    for _ in range(ROUNDS):
        run(mutate(random.choice(samples), random))


@pytest.mark.parametrize(("name", "data"), FOUND)
def test_what_fuzzing_found_stays_mended(name, data):
    TARGETS[name].run(data)
