"""Replies in the form in which they are kept, and the settings of every kept store."""

import hashlib
import re

from django.test import Client

from bootstrap_api.render.agent.program import digest_agent

SETTINGS = {
    "DJANGO_SETTINGS_MODULE": "bootstrap_api.settings",
    "BOOTSTRAP_API_ENCRYPTION_KEYS": "THROWAWAY-key-of-the-upgrade-tests-which-protects-nothing",
}
_LONGEST_TEXT = 120


def read(token, url):
    """A GET's status and body. Data and long texts become digests, so no private key is in the clear."""
    if url.endswith("/work"):  # under a later release, an agent replaces its program before anything else
        Client().post(url.removesuffix("work") + "facts", f"program {digest_agent()}", "text/plain")
    reply = Client().get(url, headers={"Authorization": f"Bearer {token}"} if token else {})
    if reply.status_code != 200:
        return {"status": reply.status_code}
    if url.endswith("/work"):  # a later release may ask for the same step in other words
        return {"status": 200, "body": re.findall(r"^(?:id|step) .*", reply.content.decode(), re.MULTILINE)}
    is_data = url.endswith(("data", "/script")) or url.startswith("/boot/")
    return {"status": 200, "body": _digest(reply.getvalue()) if is_data else _shorten(reply.json())}


def differences(kept, found, at=""):
    """Where `found` lacks or changes something. A later release may add fields, and reword messages."""
    if isinstance(kept, dict) and isinstance(found, dict):
        kept = _with_later_version(kept, found)
        for key in kept.keys() - {"message"}:
            yield from differences(kept[key], found.get(key), f"{at}.{key}")
    elif isinstance(kept, list) and isinstance(found, list) and len(kept) == len(found):
        for index, pair in enumerate(zip(kept, found, strict=True)):
            yield from differences(*pair, f"{at}[{index}]")
    elif kept != found:
        yield f"{at}: was {kept!r:.200}, is {found!r:.200}"


def _with_later_version(kept, found):
    """Lets a list take a higher resourceVersion, and an object too if something else in it has changed.

    A Machine gains the record of what its host was given, which no reply shows.
    """
    was, now = (int(each.get("metadata", {}).get("resourceVersion", 0)) for each in (kept, found))
    if not 0 < was < now:
        return kept
    later = kept | {"metadata": kept["metadata"] | {"resourceVersion": str(now)}}
    return later if "items" in kept or kept.get("kind") == "Machine" or later != found else kept


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _shorten(value):
    if isinstance(value, dict):
        return {key: _shorten(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_shorten, value))
    return _digest(value.encode()) if isinstance(value, str) and len(value) > _LONGEST_TEXT else value
