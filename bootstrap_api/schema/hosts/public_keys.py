"""Checks the certificates and OpenPGP keys that a host is told to trust."""

import re

from bootstrap_api.schema.formats import decode_base64

CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----", re.ASCII)

_ARMOR = re.compile(
    r"-----BEGIN PGP PUBLIC KEY BLOCK-----\r?\n(?:[\w-]++: [^\r\n]*+\r?\n)*+\r?\n"
    r"(?P<body>(?:[A-Za-z0-9+/]++={0,2}\r?\n)++)(?:=[A-Za-z0-9+/]{4}\r?\n)?"
    r"-----END PGP PUBLIC KEY BLOCK-----\s*+",
    re.ASCII,
)
_PUBLIC_KEY_PACKET, _SIGNATURE_PACKET = 6, 2
_SECRET_KEY_PACKETS = {5, 7}


def certificates(text: str) -> str | None:
    from cryptography import x509  # a sixth of what `new` would take to start, and few profiles have any

    if "PRIVATE KEY" in text:
        return "holds a private key: give only the certificate"
    found = CERTIFICATE.findall(text)
    try:
        for certificate in found:
            x509.load_pem_x509_certificate(certificate.encode())
    except (ValueError, x509.InvalidVersion):
        return "holds a certificate that does not parse"
    if not found or len(found) != text.count("-----BEGIN "):
        return "must be one or more whole certificates in PEM"
    return None


def armored_key(text: str) -> str | None:
    problem = "must be a whole OpenPGP public key, as `gpg --armor --export` prints it"
    text, position = text.strip(), 0
    while position == 0 or position < len(text):
        if not (block := _ARMOR.match(text, position)):
            return problem
        tags = _list_packets(decode_base64(block["body"]) or b"")
        if tags[:1] != [_PUBLIC_KEY_PACKET] or _SIGNATURE_PACKET not in tags or _SECRET_KEY_PACKETS & {*tags}:
            return problem
        position = block.end()
    return None


def _list_packets(data: bytes) -> list[int]:
    """The packets' tags (RFC 9580, section 4.2), or none if their lengths do not add up to the data's."""
    tags, position = [], 0
    while position + 2 <= len(data) and data[position] & 0x80:
        first, second = data[position : position + 2]
        if not first & 0x40:
            header = 1 + (1 << (first & 3))
            length = int.from_bytes(data[position + 1 : position + header])
        elif second < 192:
            header, length = 2, second
        elif second < 224:
            header, length = 3, int.from_bytes(data[position + 1 : position + 3]) - (192 << 8) + 192
        else:
            header, length = 6, int.from_bytes(data[position + 2 : position + 6])
        tags.append(first & 0x3F if first & 0x40 else (first >> 2) & 0x0F)
        position += header + length
    return tags if position == len(data) else []
