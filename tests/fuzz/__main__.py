"""Fuzz one parser under coverage guidance: `python -m tests.fuzz TARGET -max_total_time=60`.

It needs `pip install atheris`. Further arguments go to libFuzzer.
"""

import os
import sys
import tempfile
from pathlib import Path

import atheris
import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
with atheris.instrument_imports(include=["bootstrap_api"]):
    django.setup()
    from tests.fuzz.targets import TARGETS, WORDS

if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(f"Name one target: {' '.join(TARGETS)}")
run, samples = TARGETS[sys.argv[1]]
folder = Path(tempfile.mkdtemp(prefix="fuzz-"))  # it stays, for the input that failed
escaped = ("".join(rf"\x{byte:02x}" for byte in word) for word in WORDS)
(folder / "words").write_text("".join(f'"{word}"\n' for word in escaped))
(corpus := folder / "corpus").mkdir()
for number, sample in enumerate(samples):
    (corpus / str(number)).write_bytes(sample)
options = [f"-dict={folder}/words", f"-artifact_prefix={folder}/", "-timeout=10", *sys.argv[2:]]
atheris.Setup([sys.argv[0], *options, str(corpus)], run)
atheris.Fuzz()
