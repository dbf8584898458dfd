"""Recognising passwords and tokens in text: in a URI, by their name, or by their issuer's prefix."""

import re
from collections.abc import Callable
from functools import lru_cache

MASK = "***"

Hide = Callable[[str], str]
"""Takes a secret, and returns what is to stand in its place."""

_URI = re.compile(r'(?P<scheme>\w{0,20})://(?P<rest>[^\s"\\]+)')
# A password may hold any character, so it runs to the last @. A port is not the start of one.
_LOGIN = re.compile(r"(?:(?:\{env:\w+\}|[^:/])*+:(?!\d+[/?]).*|(?:\{env:\w+\}|[^:/?])*)(?=@)")
_NAME_BEFORE_HOST = ("abfs", "abfss", "wasb", "wasbs", "az", "oci", "ssh", "sftp")
"""Schemes in which NAME@host names a container or a user. In any other, NAME may be a token."""
_QUERY_WORDS = r"token|secret|password|passwd|pwd|signature|credential|auth|(?:api|access|account)[_-]?key"
_QUERY_SECRET = re.compile(rf"(?i)([?&;](?:[\w-]*(?:{_QUERY_WORDS})(?![a-z])[\w-]*|key|sig|pass)=)([^&;#']*)")
_STAND_IN = re.compile(r"\*\*\*[0-9a-f]*|\$?\{(env:)?[\w./+@-]+\}|\$[A-Z_]+")
"""A mask, a placeholder or a shell's variable: it says where a secret goes, and is none itself."""

_NAME = r"(?<![\w.-])(?P<name>(?P<option>--)?[\w.-]{1,100}+)"
# Only an option is parted from its value by spaces alone, and its value is not another option.
_SETTING = re.compile(rf"""{_NAME}(?:["']?\]? *[=:] *(?![=/])|=(?=/)|(?(option) ++(?!--)|(?!)))""")
_VALUE = re.compile(r""""([^"]*)"|'([^']*)'|(\$?\{[\w:.]+\}|[^\s"',;&{}\[\]()]+)""")
_BY_SHAPE = re.compile(
    r"\b(?:(?:hf|gh[opsu])_[A-Za-z0-9]{30,}|sk-[\w-]{32,})"  # An issuer's prefix.
    r"|(?:(?<=\bBearer )|(?<=: Basic )|(?<=: Token ))[\w.~+/=-]{8,}"  # An HTTP header.
    r"|(?<![^\s='\"])(?!mailto)[\w.-]+:[^\s:@/'\"{}*]{4,}(?=@(?!sha256)\w)"  # user:password@ with no scheme.
)
_SHAPE_HINTS = ("hf_", "gh", "sk-", "Bearer ", "Basic ", "Token ", "@")

_PASSWORDS = ("password", "passwd", "passphrase", "secret", "apikey", "accesskey", "secretkey", "authtoken")
_ISSUERS = {"api", "access", "secret", "private", "account", "auth", "license", "client", "session"}
_ISSUERS |= {"hf", "hub", "huggingface", "wandb", "comet", "neptune", "openai", "github", "slack"}
"""Before `key` or `token`, these make it a secret."""
_MODEL_WORDS = {"eos", "bos", "pad", "unk", "sep", "cls", "mask", "start", "end", "stop", "special", "per"}
_MODEL_WORDS |= {"obs", "observation", "state", "action", "reward", "image", "camera", "task", "metric"}
"""Before `key` or `token`, these make it a setting."""
_HINTS = {"key", "token", "secret", "pw", "pwd", "pass", "pat", "auth", "bearer", "credential", "credentials"}
"""Anywhere in a name, these make a secret of a value that looks random."""
_USER_AND_PASSWORD = re.compile(r"[\w.@-]+:(?!\d+$|//).+")
"""As curl's --user takes them. Docker's takes a user and a group, such as 1000:1000."""
_PLAIN_SETTING = re.compile(r"\d+|[a-z]+(_[a-z]+)+")


def redact(text: str) -> str:
    """Masks the secrets of URIs. It is safe on JSON, since a match never crosses a double quote or an escape.

    Redact before shortening a text: a URI that has lost its @ is not recognised.
    """
    return _hide_in_uris(text, lambda secret: MASK)


def hide_secrets(text: str, hide: Hide = lambda secret: MASK) -> str:
    """Replaces every secret that can be recognised, as in `API_KEY = "..."` or `--hf-token ...`."""
    text = _hide_settings(_hide_in_uris(text, hide), hide)
    if any(hint in text for hint in _SHAPE_HINTS):  # Many times quicker than the pattern.
        return _BY_SHAPE.sub(lambda found: hide(found[0]), text)
    return text


def is_secret(name: str, value: str) -> bool:
    """Whether the variable, option or dotted key `name` makes `value` a secret."""
    if value.lower() in ("", "true", "false", "none", "null") or _STAND_IN.fullmatch(value):
        return False
    if "{env:" in value or value.startswith(("./", "../", "~/", "{folder}")) or value.endswith(".pem"):
        return False
    return names_a_secret(name) or _may_be_a_secret(name, value)


def names_a_secret(name: str) -> bool:
    """It goes by the last words, so `hf_token` does, and `token_file`, `eos_token` and `obs_key` do not."""
    words = _words(name)
    if not words or words[0] in ("use", "no"):  # A switch, such as --use-auth-token.
        return False
    before, last = ["", *words][-2:]
    if last in ("key", "keys", "token"):
        return before in _ISSUERS
    if last in ("pw", "pwd", "pass"):
        return before in ("db", "mysql", "redis", "user", "smtp", "proxy")
    in_a_group = not {"secrets", "credentials"}.isdisjoint(name.split(".")[:-1])
    return in_a_group or last.endswith(_PASSWORDS) or words[-3:] == ["access", "key", "id"]


def _may_be_a_secret(name: str, value: str) -> bool:
    """A token may also be a model's, and a key a mapping's, so here the value counts too."""
    words = _words(name)
    before, last = ["", "", *words][-2:]
    if len(value) < 8 or value.startswith(("<", "[")) or before in _MODEL_WORDS or words[:1] == ["use"]:
        return False
    if "webhook" in words:
        return "://" in value
    if last in ("auth", "credentials") and ":" in value:
        return True
    if last in ("user", "login") and _USER_AND_PASSWORD.fullmatch(value):
        return True
    if last in ("key", "token") and name.isupper():
        return True
    if last == "token":
        return not (before and _PLAIN_SETTING.fullmatch(value))
    return not _HINTS.isdisjoint(words) and _looks_random(value)


def _looks_random(value: str) -> bool:
    """As a generated key does: a long word of letters and digits, or a shorter one in both cases."""
    if not value.isalnum() or value.isalpha() or value.isdigit():
        return False
    return len(value) >= 20 or (len(value) >= 12 and not value.islower() and not value.isupper())


@lru_cache(maxsize=4096)
def _words(name: str) -> list[str]:
    """Those of snake_case, kebab-case, camelCase and dotted.keys, in lower case and without digits."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _hide_settings(text: str, hide: Hide) -> str:
    """`NAME=VALUE`, `NAME: VALUE` and `--NAME VALUE`, with or without quotation marks."""
    parts, done = [], 0
    for setting in _SETTING.finditer(text):
        name, value = setting["name"], _VALUE.match(text, setting.end())
        if value is None or setting.start() < done:
            continue
        start, end = value.span(value.lastindex or 0)
        if is_secret(name, text[start:end]):
            parts += [text[done:start], hide(text[start:end])]
            done = end
    return "".join([*parts, text[done:]])


def _hide_in_uris(text: str, hide: Hide) -> str:
    def in_query(found: re.Match[str]) -> str:
        name, value = found.groups()
        return found[0] if not value or _STAND_IN.fullmatch(value) else name + hide(value)

    def in_uri(uri: re.Match[str]) -> str:
        scheme, rest = uri["scheme"], uri["rest"]
        login = _LOGIN.match(rest)
        if login and (":" in login[0] or scheme not in _NAME_BEFORE_HOST):
            rest = _hide_login(login[0], hide) + rest[login.end() :]
        return f"{scheme}://{_QUERY_SECRET.sub(in_query, rest)}"

    return _URI.sub(in_uri, text) if "://" in text else text


def _hide_login(login: str, hide: Hide) -> str:
    """The user's name is hidden with the password, since some servers take the token there."""
    if not login or _STAND_IN.fullmatch(login):
        return login
    user = re.match(r"(?:\{env:\w+\}|[^:])*", login)
    assert user
    password = login[user.end() + 1 :]
    if _STAND_IN.fullmatch(password):
        return login
    if password and _STAND_IN.fullmatch(user[0]):
        return f"{user[0]}:{hide(password)}"
    return hide(login)
