"""Signing in with OpenID Connect, against a provider on loopback."""

import json
import time
from asyncio import run
from base64 import urlsafe_b64encode

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, OctKey

from speculapro.base.errors import Forbidden, Unavailable
from speculapro.workspace.access import oidc
from speculapro.workspace.access.oidc import Identity, Provider
from tests.support.oidc_provider import OidcProvider, new_key

BACK = "http://127.0.0.1/signed-in"
AMA = Identity("ama@bank.example", "id-of-ama@bank.example")
DISCOVERY = "/.well-known/openid-configuration"


@pytest.fixture
def server():
    with OidcProvider(BACK) as server:
        yield server


def client(server, trust_email=False):
    return Provider(server.issuer, server.client_id, server.client_secret, BACK, trust_email)


def come_back(server, provider):
    url, secret = run(provider.start())
    assert secret not in url
    return secret, server.sign_in(url, AMA.email)


def sign_in(server, provider=None):
    provider = provider or client(server)
    return run(provider.finish(*come_back(server, provider)))


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
def test_a_person_signs_in(server, method):
    server.discovery = {"token_endpoint_auth_methods_supported": [method]}
    run(client(server).check())
    assert sign_in(server) == AMA


def test_another_worker_can_finish_but_only_once(server):
    back = come_back(server, client(server))
    assert run(client(server).finish(*back)) == AMA
    with pytest.raises(Forbidden, match="invalid_grant"):
        run(client(server).finish(*back))


def test_keys_are_kept_until_a_token_needs_a_new_one(server):
    provider = client(server)
    assert sign_in(server, provider) == sign_in(server, provider)
    assert (server.requests.count(DISCOVERY), server.requests.count("/keys")) == (1, 1)
    server.key = ECKey.generate_key("P-256", auto_kid=True)
    server.sign = lambda claims: jwt.encode({"alg": "ES256", "kid": server.key.kid}, claims, server.key)
    assert sign_in(server, provider) == AMA


def test_a_withdrawn_key_is_forgotten(server, monkeypatch):
    monkeypatch.setattr(oidc, "CACHED_S", -1)
    provider, old = client(server), server.key
    sign_in(server, provider)
    server.key, server.sign = new_key(), lambda claims: jwt.encode({"alg": "RS256"}, claims, old)
    with pytest.raises(Forbidden, match="not signed"):
        sign_in(server, provider)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"state": "é"}, "not started in this browser"),
        ({"iss": "another"}, "another identity provider"),
        ({"error": "access_denied"}, r"refused the sign-in \(access_denied\)"),
        ({"error": "ring this number\nnow"}, "refused the sign-in$"),
        ({"code": ""}, "refused the sign-in$"),
        ({"code": "made-up"}, "invalid_grant"),
    ],
)
def test_a_wrong_return_is_refused(server, changes, message):
    secret, query = come_back(server, provider := client(server))
    with pytest.raises(Forbidden, match=message):
        run(provider.finish(secret, query | changes))


def test_a_code_is_no_use_in_another_browser(server):
    provider = client(server)
    (_, theirs), (secret, mine) = come_back(server, provider), come_back(server, provider)
    for kept in (secret, ""):
        with pytest.raises(Forbidden, match="not started in this browser"):
            run(provider.finish(kept, theirs))
    with pytest.raises(Forbidden, match="invalid_grant"):
        run(provider.finish(secret, mine | {"code": theirs["code"]}))


def test_a_wrong_client_secret_is_refused_and_not_repeated(server):
    with pytest.raises(Forbidden, match=r"^the identity provider refused the sign-in \(invalid_client\)$"):
        sign_in(server, Provider(server.issuer, server.client_id, "wrong", BACK, False))


@pytest.mark.parametrize(
    ("claims", "message"),
    [
        ({"iss": "another"}, "another issuer"),
        ({"aud": "other"}, "another application"),
        ({"aud": "other", "azp": "console"}, "another application"),
        ({"aud": ["console", "other"]}, "another application"),
        ({"azp": "other"}, "another application"),
        ({"exp": 1}, "expired"),
        ({"exp": None}, "required claim"),
        ({"nbf": 10**11}, "not valid yet"),
        ({"nonce": "other"}, "another sign-in"),
        ({"nonce": None}, "another sign-in"),
        ({"sub": ""}, "names nobody"),
        ({"email": "ama"}, "no e-mail"),
        ({"email_verified": None}, "not verified"),
        ({"email": None, "email_verified": False}, "not verified"),
    ],
)
def test_a_spoiled_token_is_refused(server, claims, message):
    server.claims = claims
    with pytest.raises(Forbidden, match=message):
        sign_in(server)


def test_a_shared_token_and_a_slightly_wrong_clock_are_accepted(server):
    server.claims = {"aud": ["console", "other"], "azp": "console", "exp": time.time() - 10}
    assert sign_in(server) == AMA


def test_only_the_providers_public_keys_can_sign(server):
    def unsigned(claims):
        parts = (urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims))
        return "".join(f"{part.decode().rstrip('=')}." for part in parts)

    shared = OctKey.generate_key(256)
    server.answers["/keys"] = 200, json.dumps({"keys": [shared.as_dict(), server.key.as_dict(private=False)]})
    for sign in (
        unsigned,
        lambda claims: jwt.encode({"alg": "HS256"}, claims, shared),
        lambda claims: jwt.encode({"alg": "RS256", "kid": server.key.kid}, claims, new_key()),
        lambda claims: "nonsense",
    ):
        server.sign = sign
        with pytest.raises(Forbidden, match="not signed"):
            sign_in(server)


def test_trusting_addresses_excuses_silence_but_not_a_denial(server):
    server.claims = {"email_verified": None}
    assert sign_in(server, client(server, trust_email=True)) == AMA
    for denial in (False, "false"):
        server.claims = {"email_verified": denial}
        with pytest.raises(Forbidden, match="not verified"):
            sign_in(server, client(server, trust_email=True))


def test_a_missing_address_comes_from_userinfo_about_the_same_person(server):
    server.claims = {"email": None}
    assert sign_in(server) == AMA
    for changes, message in (
        ({"sub": "x"}, "somebody else"),
        ({"email_verified": None}, "not verified"),
    ):
        server.userinfo = changes
        with pytest.raises(Forbidden, match=message):
            sign_in(server)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"issuer": "another"}, "calls itself 'another'"),
        ({"authorization_endpoint": "http://provider.invalid/authorize"}, "must have an https address"),
        ({"token_endpoint": "/token"}, "must have an https address"),
        ({"jwks_uri": None}, "unusable answer"),
    ],
)
def test_a_wrong_discovery_document_is_not_used(server, changes, message):
    server.discovery = changes
    with pytest.raises(Unavailable, match=message):
        run(client(server).check())


@pytest.mark.parametrize(
    ("path", "status", "body", "message"),
    [
        (DISCOVERY, 200, "<html>", "unusable answer"),
        (DISCOVERY, 303, "/keys", "HTTP 303"),
        ("/keys", 200, " " * 300_000, "too long"),
        ("/keys", 200, '{"keys": [{"kty": "RSA"}]}', "no public key"),
        ("/token", 200, "{}", "unusable answer"),
        ("/token", 500, "", "HTTP 500"),
        ("/token", 400, '{"error": "temporarily_unavailable"}', "at the moment"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_nonsense_means_that_it_is_unavailable(server, path, status, body, message):
    server.answers[path] = status, body
    with pytest.raises(Unavailable, match=message):
        sign_in(server)


def test_a_provider_that_stalls_or_has_stopped_is_unavailable(monkeypatch):
    with OidcProvider() as server, monkeypatch.context() as patch:
        patch.setattr(oidc, "TIMEOUT_S", 0.05)
        server.stalls = True
        with pytest.raises(Unavailable, match="no answer"):
            run(client(server).start())
    with pytest.raises(Unavailable, match="cannot be reached"):
        run(client(server).start())
