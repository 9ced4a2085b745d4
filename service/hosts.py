"""Keeps web pages from driving a service that has no token. They can reach loopback through their reader's browser.

A page of another site shows in `Origin`. One whose own name has been pointed at this machine shows in `Host`.
"""

from fnmatch import fnmatchcase
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from fusecost.service.problems import problem
from fusecost.service.settings import Settings
from fusecost.support.errors import InputError, show

_HINT = "if that is a proxy in front of the service, start it with --allow-host NAME or FUSECOST_ALLOW_HOST"


class _Site(NamedTuple):
    name: str
    port: int | None


def _site(text: str) -> _Site:
    """Of a host with any port, or of an origin. The name is empty if it is neither."""
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        return _Site((parts.hostname or "").removesuffix(".") if parts.username is None else "", parts.port)
    except ValueError:
        return _Site("", None)


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


class HostPolicy:
    def __init__(self, settings: Settings, has_token: bool, is_on_loopback: bool) -> None:
        # A page has no token. And other machines know the service by names that only its operator could list.
        self.applies = bool(settings.allow_host) or (is_on_loopback and not has_token)
        self._own_name, self._is_on_loopback = settings.host.lower(), is_on_loopback
        self._allowed = [_site(each).name for each in settings.allow_host]
        if "" in self._allowed:
            given = settings.allow_host[self._allowed.index("")]
            raise InputError(f"allow_host takes a name such as fusecost.example.com, not {show(given)}")
        self.refusal = lru_cache(maxsize=256)(self._refusal)

    def _refusal(self, host: bytes | None, origin: bytes | None) -> str | None:
        if host is None:  # no browser leaves it out
            return None
        asked = _site(host_text := host.decode("latin-1"))
        is_by_address = not self._is_on_loopback and _address(asked.name) is not None  # as health checks come
        if not (self._is_own(asked.name) or self._is_allowed(asked.name) or is_by_address):
            return f"the Host {show(host_text)} is not this service's; {_HINT}"
        if origin is None:
            return None
        page = _site(origin_text := origin.decode("latin-1"))
        is_own_page = page == asked or (self._is_own(page.name) and page.port == asked.port)
        if is_own_page or self._is_allowed(page.name):
            return None
        return f"the Origin {show(origin_text)} is another site's; {_HINT}"

    def _is_own(self, name: str) -> bool:
        if address := _address(name):
            return address.is_loopback or address.is_unspecified or name == self._own_name
        return name in ("localhost", self._own_name)

    def _is_allowed(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._allowed)


def guarded(app: ASGIApp, policy: HostPolicy) -> ASGIApp:
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        headers = scope.get("fields", {})
        if refusal := policy.refusal(headers.get(b"host"), headers.get(b"origin")):
            await problem(Request(scope), 403, refusal, "foreign-host")(scope, receive, send)
        else:
            await app(scope, receive, send)

    return answer if policy.applies else app
