"""Keeps the passwords and tokens of URIs out of everything that is stored or shown."""

import re

MASK = "***"

_URI = re.compile(r'://[^\s"\\]+')
# A password may hold any character, so it runs to the last @; a port is not the start of one. The name
# goes too, since some servers take the token there.
_USER_INFO = re.compile(r"^://(?:[^:/]*:(?!\d+[/?]).*|[^:/?]*)@")
_SECRET_WORDS = r"token|secret|password|passwd|pwd|signature|credential|auth|(?:api|access|account)[_-]?key"
_QUERY_SECRET = re.compile(rf"(?i)([?&;](?:[\w-]*(?:{_SECRET_WORDS})(?![a-z])[\w-]*|key|sig|pass)=)[^&;#']*")


def redact(text: str) -> str:
    """Also safe on JSON text, since a match never crosses a double quote or an escape.

    Redact before shortening a text: a URI that has lost its @ is not recognised.
    """
    return _URI.sub(lambda uri: _QUERY_SECRET.sub(rf"\1{MASK}", _USER_INFO.sub(f"://{MASK}@", uri[0])), text)
