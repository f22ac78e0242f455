"""Signs a person in with OpenID Connect: the authorization code flow, with PKCE."""

import hashlib
import hmac
import ipaddress
import re
import secrets
import time
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import aiohttp
import msgspec
from joserfc import jwk, jws
from joserfc.errors import JoseError

from speculapro.base.errors import Forbidden, Unavailable
from speculapro.base.settings import ConsoleSettings

CALLBACK_PATH = "/sign-in/oidc/callback"
TIMEOUT_S = 5
MAX_ANSWER_BYTES = 256 * 1024
LEEWAY_S = 60
CACHED_S = 600  # so long may a key that the provider has withdrawn still be trusted
# With HS256, whoever knows the client's secret could sign.
_ALGORITHMS = (*(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)), "Ed25519")
_SIGNATURES = jws.JWSRegistry(algorithms=(*_ALGORITHMS, "EdDSA"), strict_check_header=False)
_SECRET = re.compile(r"[A-Za-z0-9_-]{43}")
_EMAIL = re.compile(r"[^@\s]{1,64}@[^@\s]{1,255}")
_PASSING_ERRORS = ("server_error", "temporarily_unavailable")
# Only these are repeated: anything else that a provider or a browser sends might hold a secret.
_ERRORS = (
    *("access_denied", "login_required", "consent_required", "interaction_required"),
    *("invalid_request", "invalid_scope", "invalid_client", "invalid_grant", "unauthorized_client"),
)

Answer = TypeVar("Answer")


class Identity(msgspec.Struct, frozen=True):
    email: str
    subject: str


class _Discovery(msgspec.Struct):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    token_endpoint_auth_methods_supported: list[str] = []


class _Keys(msgspec.Struct):
    keys: list[dict[str, Any]]


class _Tokens(msgspec.Struct):
    id_token: str
    access_token: str = ""


class _Refusal(msgspec.Struct):
    error: str


class _Person(msgspec.Struct, kw_only=True):
    sub: str
    email: str | None = None
    email_verified: bool | str | None = None  # some providers send "true"


class _Claims(_Person, kw_only=True):
    iss: str
    aud: str | list[str]
    exp: float
    nbf: float = 0
    nonce: str = ""
    azp: str | None = None


class Provider:
    """Raises Unavailable if the provider is down or makes no sense, and Forbidden for a refusal."""

    def __init__(
        self, issuer: str, client_id: str, client_secret: str, redirect_uri: str, trust_email: bool = False
    ) -> None:
        self._issuer = issuer
        self._client_id = client_id
        self._client_secret = client_secret
        self._redirect_uri = redirect_uri
        self._trust_email = trust_email
        self._discovery: _Discovery | None = None
        self._keys: list[jwk.Key] = []
        self._stale_at_s = 0.0

    async def check(self) -> None:
        """That the provider answers now, as this issuer and with a usable key."""
        self._discovery = None
        self._keys = await _fetch_keys(await self._discover())

    async def start(self) -> tuple[str, str]:
        """Where to send the browser, and a secret for it to keep until it comes back."""
        endpoint, secret = (await self._discover()).authorization_endpoint, secrets.token_urlsafe(32)
        query = {
            "response_type": "code",
            "scope": "openid email",
            "client_id": self._client_id,
            "redirect_uri": self._redirect_uri,
            "state": _derived(secret, "state"),
            "nonce": _derived(secret, "nonce"),
            "code_challenge": _digest(_derived(secret, "verifier")),
            "code_challenge_method": "S256",
        }
        return f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}", secret

    async def finish(self, secret: str, query: Mapping[str, str]) -> Identity:
        """`query` is that of the request with which the browser came back."""
        if not (_SECRET.fullmatch(secret) and _matches(query.get("state", ""), _derived(secret, "state"))):
            raise Forbidden("this sign-in was not started in this browser, or took too long; start again")
        if query.get("iss", self._issuer) != self._issuer:
            raise Forbidden("the sign-in came back from another identity provider")
        code = query.get("code", "")
        if "error" in query or not (code and code.isascii()):
            raise _refusal(query.get("error", ""))
        discovery = await self._discover()
        tokens = await self._exchange(discovery, code, _derived(secret, "verifier"))
        claims = await self._signed_claims(discovery, tokens.id_token)
        self._check_claims(claims, _derived(secret, "nonce"))
        return self._identity(claims if claims.email else await _userinfo(discovery, tokens, claims))

    async def _discover(self) -> _Discovery:
        if self._discovery is None or time.monotonic() > self._stale_at_s:
            url = f"{self._issuer.rstrip('/')}/.well-known/openid-configuration"
            found = await _ask("discovery document", url, _Discovery)
            if found.issuer != self._issuer:
                raise Unavailable(
                    f"the identity provider calls itself {found.issuer[:200]!r}, not {self._issuer!r}"
                )
            for endpoint in ("authorization_endpoint", "token_endpoint", "jwks_uri", "userinfo_endpoint"):
                if (address := getattr(found, endpoint)) is not None:
                    _require_https(endpoint, address)
            self._discovery, self._keys, self._stale_at_s = found, [], time.monotonic() + CACHED_S
        return self._discovery

    async def _exchange(self, discovery: _Discovery, code: str, verifier: str) -> _Tokens:
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": self._redirect_uri,
            "code_verifier": verifier,
        }
        methods, authorization = discovery.token_endpoint_auth_methods_supported, ""
        if "client_secret_post" in methods and "client_secret_basic" not in methods:
            form |= {"client_id": self._client_id, "client_secret": self._client_secret}
        else:
            login = f"{quote(self._client_id, safe='')}:{quote(self._client_secret, safe='')}"
            authorization = f"Basic {b64encode(login.encode()).decode()}"
        return await _ask("token endpoint", discovery.token_endpoint, _Tokens, authorization, form)

    async def _signed_claims(self, discovery: _Discovery, token: str) -> _Claims:
        payload = _verified(token, self._keys)
        if payload is None:  # the key may be new. Only the provider hands us tokens, so nobody can force this
            self._keys = await _fetch_keys(discovery)
            payload = _verified(token, self._keys)
        if payload is None:
            raise Forbidden("the ID token is not signed with one of the identity provider's public keys")
        try:
            return msgspec.json.decode(payload, type=_Claims)
        except (ValueError, msgspec.DecodeError, RecursionError):
            raise Forbidden("the ID token lacks a required claim, or has one of the wrong type") from None

    def _check_claims(self, claims: _Claims, nonce: str) -> None:
        audience = [claims.aud] if isinstance(claims.aud, str) else claims.aud
        parties = audience if claims.azp is None else [claims.azp]
        faults = (
            (claims.iss != self._issuer, "is from another issuer"),
            (self._client_id not in audience or parties != [self._client_id], "is for another application"),
            (claims.exp < time.time() - LEEWAY_S, "has expired; check this server's clock"),
            (claims.nbf > time.time() + LEEWAY_S, "is not valid yet; check this server's clock"),
            (not _matches(claims.nonce, nonce), "is for another sign-in"),
            (not claims.sub, "names nobody"),
        )
        for applies, fault in faults:
            if applies:
                raise Forbidden(f"the ID token {fault}")

    def _identity(self, person: _Person) -> Identity:
        if not (person.email and _EMAIL.fullmatch(person.email) and person.email.isprintable()):
            raise Forbidden("the identity provider gave no e-mail address for you")
        if person.email_verified not in (True, "true", *([None] if self._trust_email else [])):
            raise Forbidden("the identity provider has not verified your e-mail address")
        return Identity(person.email, person.sub)


def _digest(text: str) -> str:
    return urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=").decode()


def _derived(secret: str, purpose: str) -> str:
    """None of them gives away the secret, or another."""
    return hmac.new(secret.encode(), purpose.encode(), "sha256").hexdigest()


def _matches(given: str, expected: str) -> bool:
    return given.isascii() and hmac.compare_digest(given, expected)


def _refusal(error: str) -> Forbidden | Unavailable:
    if error in _PASSING_ERRORS:
        return Unavailable("the identity provider cannot sign anyone in at the moment")
    return Forbidden(f"the identity provider refused the sign-in{f' ({error})' if error in _ERRORS else ''}")


def _verified(token: str, keys: list[jwk.Key]) -> bytes | None:
    """The payload, if one of the keys signed it."""
    for key in keys:
        with suppress(JoseError, ValueError, TypeError, RecursionError):
            return jws.deserialize_compact(token, key, registry=_SIGNATURES).payload
    return None


async def _fetch_keys(discovery: _Discovery) -> list[jwk.Key]:
    keys: list[jwk.Key] = []
    for published in (await _ask("key set", discovery.jwks_uri, _Keys)).keys:
        if published.get("kty") in ("RSA", "EC", "OKP") and published.get("use", "sig") == "sig":
            with suppress(JoseError, ValueError, TypeError, KeyError):  # one odd key must not spoil the rest
                keys.append(jwk.import_key(published))
    if not keys:
        raise Unavailable("the identity provider publishes no public key for signatures")
    return keys


async def _userinfo(discovery: _Discovery, tokens: _Tokens, claims: _Claims) -> _Person:
    if not (discovery.userinfo_endpoint and tokens.access_token):
        return claims
    person = await _ask("userinfo", discovery.userinfo_endpoint, _Person, f"Bearer {tokens.access_token}")
    if person.sub != claims.sub:
        raise Forbidden("the identity provider's userinfo is about somebody else")
    if claims.email_verified in (False, "false"):
        person.email_verified = False
    return person


def _require_https(what: str, url: str) -> None:
    with suppress(ValueError):
        parts = urlsplit(url)
        host = parts.hostname
        if host and url.isprintable() and parts.scheme == "https":
            return
        is_loopback = host == "localhost" or ipaddress.ip_address(host or "").is_loopback
        if is_loopback and url.isprintable() and parts.scheme == "http":
            return
    raise Unavailable(f"the identity provider's {what} must have an https address")


async def _ask(
    what: str, url: str, shape: type[Answer], authorization: str = "", form: dict[str, str] | None = None
) -> Answer:
    _require_https(what, url)
    headers = {"Accept": "application/json"} | ({"Authorization": authorization} if authorization else {})
    body = bytearray()
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_S), headers=headers) as session,
            # A redirect could take the secret elsewhere, or leave https.
            session.request("POST" if form else "GET", url, data=form, allow_redirects=False) as response,
        ):
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > MAX_ANSWER_BYTES:
                    raise Unavailable(f"the identity provider's {what} gave too long an answer")
    except TimeoutError:
        raise Unavailable(f"the identity provider's {what} gave no answer in {TIMEOUT_S} seconds") from None
    except aiohttp.ClientSSLError:
        raise Unavailable(f"the identity provider's {what} has no certificate that is trusted here") from None
    except (aiohttp.ClientError, OSError, ValueError):
        raise Unavailable(f"the identity provider's {what} cannot be reached") from None
    with suppress(ValueError, msgspec.DecodeError, RecursionError):
        if response.status == 200:
            return msgspec.json.decode(body, type=shape)
        if response.status in (400, 401, 403) and (form or authorization):
            raise _refusal(msgspec.json.decode(body, type=_Refusal).error)
    raise Unavailable(f"the identity provider's {what} gave an unusable answer (HTTP {response.status})")


def provider_for(settings: ConsoleSettings) -> Provider | None:
    if not settings.oidc_issuer:
        return None
    client = settings.oidc_client_id, settings.oidc_client_secret
    return Provider(settings.oidc_issuer, *client, settings.url + CALLBACK_PATH, settings.oidc_trust_email)
