"""Who may ask: API keys with scopes, and the checks that keep web pages away from a server on loopback."""

import hmac
import ipaddress
from functools import lru_cache
from hashlib import scrypt, sha256
from typing import Literal
from urllib.parse import urlsplit
from wsgiref.types import WSGIEnvironment

from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import BadRequest, Forbidden, Unauthorized

from bnserve.errors import BnserveError, quote
from bnserve_store.settings import Settings, variable_of

# "public" needs no key, and "read" takes any key.
Scope = Literal["public", "read", "predict", "train", "log", "admin"]


class Access:
    def __init__(self, settings: Settings) -> None:
        on_loopback = _is_loopback(settings.host)
        if not (on_loopback or settings.scopes_by_key):
            raise BnserveError(
                f"Listening on {settings.host} would open the API to the network with no key. "
                f"Set {variable_of('api_key')} or {variable_of('api_keys')}."
            )
        self._keys = [(_digest(key), scopes) for key, scopes in settings.scopes_by_key.items()]
        self._named_hosts = {host.lower() for host in settings.allowed_hosts}
        self._on_loopback = on_loopback

    def check(self, environ: WSGIEnvironment, scope: Scope) -> None:
        # Beyond loopback, probes call the public routes by an address that no list can foresee.
        if self._on_loopback or (self._named_hosts and scope != "public"):
            self._check_site(environ.get("HTTP_HOST", "localhost"), environ.get("HTTP_ORIGIN"))
        if self._keys and scope != "public":
            self._check_key(environ.get("HTTP_AUTHORIZATION", ""), scope)

    def fingerprint(self, environ: WSGIEnvironment) -> str | None:
        """Names the key of a request that has passed `check`. The hash is slow, to hinder guessing."""
        if not self._keys:
            return None
        key = environ["HTTP_AUTHORIZATION"].partition(" ")[2].strip()
        return scrypt(key.encode(), salt=b"bnserve", n=2**14, r=8, p=1, dklen=3).hex()

    def _check_site(self, host: str, origin: str | None) -> None:
        name, is_local = _host_name(host)
        if not (is_local or name in self._named_hosts):
            raise BadRequest(
                f"This server does not answer to the host {quote(host)}. "
                f"Add the name to {variable_of('allowed_hosts')} if it should."
            )
        if origin is None:
            return
        site = origin.partition("://")[2]
        if site.lower() != host.lower() and _host_name(site)[0] not in self._named_hosts:
            raise Forbidden(
                f"Web pages from {quote(origin)} may not call this server. If that is its own address behind "
                f"a proxy, add the name to {variable_of('allowed_hosts')}."
            )

    def _check_key(self, header: str, scope: Scope) -> None:
        kind, _, key = header.partition(" ")
        if kind.lower() != "bearer":
            raise _unauthorized("This server needs an API key. Send it as 'Authorization: Bearer KEY'.")
        offered = _digest(key.strip())
        matches = [scopes for digest, scopes in self._keys if hmac.compare_digest(digest, offered)]
        if not matches:
            raise _unauthorized("The API key is not valid.")
        if scope != "read" and scope not in matches[0] and "admin" not in matches[0]:
            raise Forbidden(f"This request needs a key with the scope {quote(scope)}.")


def _digest(key: str) -> bytes:
    # Digests are all of one length, so comparing them does not tell how long a key is.
    return sha256(key.encode()).digest()


def _unauthorized(detail: str) -> Unauthorized:
    return Unauthorized(detail, www_authenticate=WWWAuthenticate("bearer"))


@lru_cache(maxsize=64)
def _host_name(host: str) -> tuple[str, bool]:
    """The name in `name:port`, and whether it means this machine."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return "", False
    return name, _is_loopback(name)


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"
