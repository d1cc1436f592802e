"""Keep credentials out of the record, and so out of models, the store, views, folders and exports.

The rule: text that a tool or a server did not mean as data (an error, a traceback, a print) passes through
`clean` on its way into the record. A tool's result is the user's own, and is left as it is.

A credential is known in one of three ways:

- by its source: whoever is handed one calls `register`, `register_headers` or `register_url`;
- by the name of the environment variable that holds it;
- by its form: `sk-...`, `Bearer ...`, a URL's password, `?api_key=...`, `"password": "..."`.
"""

from __future__ import annotations

import base64
import functools
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

REDACTED = "[redacted]"

_SURE = (
    r"[a-z]*api_?key|(client|app)?secret(_?key)?|password|passwd|pwd|passphrase|credentials?|authorization"
    r"|(private|access|signing|license|subscription)_?key|(access|auth|api|bearer|refresh|session|bot)_?token"
)
_NAME = re.compile(rf"(^|_)({_SURE})$")
# These also name harmless things, such as SORT_KEY, so the value has a say.
_DOUBTFUL_NAME = re.compile(r"(^|_)(key|token|cookie)$")
_RANDOM_LOOKING = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{16,}")
_VARIABLE = re.compile(
    rf"(^|_)({_SURE}|key|token|cookie|pass|pat|auth|jwt|sig|signature|app_?id|(app|auth|ws)key)(_|$)"
)
_HARMLESS_VARIABLE = re.compile(
    r"(^|_)(sort|primary|partition|foreign|cache|public|idempotency|page|next|continuation|stop|eos)_"
    r"|_(file|path|dir|sock|url|uri|host|domain|endpoint|provider|scopes?)$"
    r"|_(name|header|type|mode|method|format|field|user|username)$|^pwd$"
)
_HOLDS_SEVERAL = re.compile(rf"(^|_)(({_SURE})s?|headers)$")
_RANDOM_PART = re.compile(r"(\w+ )?(?=\S*\d)[^\s#]{8,}")
_FILE_NAME = re.compile(r"[/~.]\S*\.\w{2,5}")
_KEY_LIKE = re.compile(r"(\w+ )?[^\s<>\[\]|]{8,}")
_PLAIN_HEADER = re.compile(r"accept|content-|user-agent$|.*[-_](version|beta|title|referer)$", re.IGNORECASE)
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,11}|v\d\w{0,6}|\d{0,4}")
FORMS = re.compile(
    r"\b(?:sk-(?=[\w-]*[\dA-Z])[\w-]{12,}|[sr]k_(?:live|test)_\w{8,}|gh[pousr]_\w{20,}|github_pat_\w{20,}"
    r"|hf_[A-Za-z0-9]{30,}|xox[abprs]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\:,-]+?-----END [A-Z ]*PRIVATE KEY-----"
    r"|\bBearer +(?P<bearer>(?=[\w.~+/-]*[\d_-])[\w.~+/-]{8,}=*)"
    r"|(?i:authorization)[\"']?: ?[\"']?(?:Basic|Token) +(?P<basic>[\w+/=-]{8,})"
    r"|://(?P<user>(?:(?=[\w-]*\d)[\w-]{12,}|[\w-]{20,})(?::[xX]?|:x-oauth-basic)?)@"
    r"|://[^\s/:@\"']*:(?P<userinfo>[^\s/@{}$\"']+)@"
    r"|[?&;](?i:api_?key|(?:access_)?token|password|pwd|secret|sig)=(?P<query>[^\s&;\"'{}\\]+)"
    r"|[?&]code=(?P<code>[\w%=+/-]{32,})"
    r"|(?:/bot(?=\d+:)|hooks\.slack\.com/services/|discord\.com/api/webhooks/)(?P<path>[\w:-]{8,}(?:/[\w-]{9,})*)"
)
"""The forms that give a credential away. Where a match has a named group, only that part is secret."""
_PARAMETER = re.compile(r"""[?&;](?P<name>[\w.-]{1,60})=(?P<value>[^\s&;"'{}\\]+)""")
_FIELD = re.compile(r"""(?<![\w-])(?P<name>[\w-]{1,60})\\?["']? ?[:=] ?b?\\?["'](?P<value>[^"'\\{}\n]+)""")
_SHORTEST = 6

_registered: set[str] = set()


def register(*credentials: object) -> None:
    """Make these values known as credentials for the rest of this process. Ignore any that is no string."""
    for credential in credentials:
        if isinstance(credential, str):
            _registered.update(spellings(credential))


def register_headers(headers: Mapping[str, Any] | Iterable[tuple[str, Any]] | None) -> None:
    """Register the value of each header that does more than choose a format or a version."""
    for name, value in dict(headers or ()).items():
        if isinstance(value, str) and not _PLAIN_HEADER.match(name):
            cookies = value.split(";") if name.lower() == "cookie" else ()
            register(value, *(cookie.partition("=")[2] for cookie in cookies))


def register_url(url: str) -> None:
    """Register a URL's password, and the keys in its query and its path."""
    parts = urlsplit(url)
    register(unquote(parts.password or parts.username or ""))
    register(*(value for name, value in parse_qsl(parts.query) if _is_secret_variable(name, value)))
    register(*filter(_may_be_a_key, parts.path.split("/")))
    if parts.password:
        register(base64.b64encode(unquote(f"{parts.username}:{parts.password}").encode()).decode())


def known() -> set[str]:
    """Return every spelling of the registered credentials, and of those in the environment."""
    return _registered.union(*(_in_variable(name, value) for name, value in list(os.environ.items())))


def clean(text: str, placeholder: Callable[[str], str] = lambda _: REDACTED) -> str:
    """Return an error, a traceback or a print with each credential in it replaced."""
    if not text:
        return text
    text = _hide_named(_PARAMETER, _is_secret_variable, hide(text, known(), placeholder), placeholder)
    return _hide_named(_FIELD, functools.partial(names_a_secret, in_data=True), text, placeholder)


def found_in(text: str) -> set[str]:
    """Return the credentials that `clean` would take out of a text."""
    found: dict[str, str] = {}
    clean(text, lambda credential: found.setdefault(credential, REDACTED))
    return found.keys() - {REDACTED}


def clean_json(value: Any, rewrite: Callable[[str], str] = clean) -> Any:
    """Copy a JSON value, with `rewrite` applied to every string in it."""
    if isinstance(value, dict):
        return {rewrite(key): clean_json(part, rewrite) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [clean_json(part, rewrite) for part in value]
    return rewrite(value) if isinstance(value, str) else value


def clean_url(url: str) -> str:
    """Return a URL without its user, password and query, and with any key in its path replaced."""
    parts = urlsplit(url)
    path = "/".join(REDACTED if _may_be_a_key(part) else part for part in parts.path.split("/"))
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], path=path, query="").geturl()


def without_secrets(settings: Any) -> Any:
    """Copy JSON settings without the fields that hold a credential, and register each one found."""
    if isinstance(settings, list):
        return list(map(without_secrets, settings))
    if not isinstance(settings, dict):
        return settings
    kept = {}
    for name, value in settings.items():
        if isinstance(value, str) and _is_secret_setting(name, value):
            register(value)
        elif held := _credentials_in(name, value):
            register(*held)
        else:
            kept[name] = without_secrets(value)
    return kept


def hide(
    text: str, credentials: Iterable[str], placeholder: Callable[[str], str] = lambda _: REDACTED
) -> str:
    """Replace each of `credentials`, and whatever has one of the `FORMS`, with its placeholder."""
    return FORMS.sub(
        lambda found: _replaced(found, placeholder(found[found.lastgroup or 0])),
        hide_exactly(text, credentials, placeholder),
    )


def hide_exactly(
    text: str, credentials: Iterable[str], placeholder: Callable[[str], str] = lambda _: REDACTED
) -> str:
    """Replace each of `credentials` with its placeholder, the longest first."""
    for credential in sorted((c for c in credentials if c in text), key=lambda c: (-len(c), c)):
        text = text.replace(credential, placeholder(credential))
    return text


@functools.lru_cache(maxsize=1024)
def spellings(credential: str) -> frozenset[str]:
    """Return the ways that a server may echo a credential: without its scheme, escaped, or in a URL."""
    whole = credential.strip()
    bare = re.sub(r"^[A-Za-z-]+ +(?=\S+$)", "", whole)
    # A short or plain word, as in PASSWORD=postgres, would be found in too much else.
    parts = {part for part in (whole, bare) if len(part) >= _SHORTEST * (2 if part.isalpha() else 1)}
    escaped = {json.dumps(part)[1:-1] for part in parts}
    in_urls = {spell(part, safe="", errors="replace") for part in parts for spell in (quote, quote_plus)}
    return frozenset(parts | escaped | in_urls | {part.replace("/", "\\/") for part in escaped})


def names_a_secret(name: str, value: str, *, in_data: bool = False) -> bool:
    """Tell whether a variable or field holds a credential. In data, a `key` or `page_token` is an id."""
    words = _words(name)
    if value and _NAME.search(words):
        return True
    if in_data and words != "token":
        return False
    return bool(_DOUBTFUL_NAME.search(words) and _RANDOM_LOOKING.fullmatch(value))


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()


def _is_secret_variable(name: str, value: str) -> bool:
    words = _words(name)
    if not _VARIABLE.search(words) or _HARMLESS_VARIABLE.search(words) or _FILE_NAME.fullmatch(value):
        return False
    return bool(_NAME.search(words) or _KEY_LIKE.fullmatch(value))


def _is_secret_setting(name: str, value: str) -> bool:
    """Tell whether a setting is a credential. A text that merely quotes one is still a setting."""
    return _is_secret_variable(name, value) or (len(value.split()) <= 2 and bool(FORMS.search(value)))


def _credentials_in(name: str, value: object) -> list[str]:
    """Return the credentials of a setting that holds several, such as `api_keys` or a proxy's `headers`."""
    if not _HOLDS_SEVERAL.search(_words(name)):
        return []
    if isinstance(value, dict):
        value = [part for key, part in value.items() if not _PLAIN_HEADER.match(str(key))]
    parts = value if isinstance(value, list) else ()
    return [part for part in parts if isinstance(part, str) and _RANDOM_PART.fullmatch(part)]


@functools.lru_cache(maxsize=4096)
def _in_variable(name: str, value: str) -> frozenset[str]:
    if _is_secret_variable(name, value):
        return spellings(value)
    found = FORMS.search(value) if "://" in value else None  # As in DATABASE_URL.
    return spellings(unquote(found[found.lastgroup or 0])) if found else frozenset()


def _may_be_a_key(segment: str) -> bool:
    """Tell a key in a URL's path from a name, such as `github-mcp` or `gpt-4o-mini`."""
    words = re.split(r"[-_.@]", segment)
    odd = "".join(word for word in words if not _PLAIN_WORD.fullmatch(word))
    is_labelled = len(words) > 1 and not {"key", "secret", "token", "sk"}.isdisjoint(map(str.lower, words))
    return len(segment) >= 8 and segment != REDACTED and (len(odd) >= _SHORTEST or is_labelled)


def _hide_named(
    pattern: re.Pattern[str],
    is_secret: Callable[[str, str], bool],
    text: str,
    placeholder: Callable[[str], str],
) -> str:
    return pattern.sub(
        lambda m: _replaced(m, placeholder(m["value"])) if is_secret(m["name"], m["value"]) else m[0], text
    )


def _replaced(found: re.Match[str], placeholder: str) -> str:
    start, end = found.span(found.lastgroup or 0)
    return found.string[found.start() : start] + placeholder + found.string[end : found.end()]
