"""The last line of defence, for free text. What is known to hold a secret never gets this far."""

import re

from bootstrap_api.schema.redaction import REDACTED, redact_text

# A provisioner may well have noted a bootURL or its API token in an annotation.
_OWN_CREDENTIALS = re.compile(r"[mdp]boot[0-9a-f]{40}|bapi_[\w-]{43}")


def mask_own_credentials(text: str) -> str:
    return _OWN_CREDENTIALS.sub(REDACTED, text)


def mask(text: object) -> str:
    return mask_own_credentials(redact_text(str(text)))
