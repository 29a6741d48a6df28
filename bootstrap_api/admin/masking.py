"""The last line of defence, for free text. What is known to hold a secret never gets this far."""

from bootstrap_api.schema.redaction import redact_text


def mask(text: object) -> str:
    return redact_text(str(text))
