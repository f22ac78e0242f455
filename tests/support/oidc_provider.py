"""A small OpenID provider on loopback, for tests with or without a browser."""

import hashlib
import json
import secrets
import threading
import time
from base64 import b64decode, urlsafe_b64encode
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Test provider</title><link rel="icon" href="data:,">
</head>
<body><main>
<h1>Sign in to the test provider</h1>
<form method="post">
<label for="email">E-mail</label> <input id="email" name="email" type="email" autocomplete="email" required>
<button>Continue</button>
</form>
</main></body>
</html>"""


def new_key() -> RSAKey:
    return RSAKey.generate_key(2048, auto_kid=True)


def _changed(document: dict, changes: dict) -> dict:
    return {name: value for name, value in (document | changes).items() if value is not None}


class OidcProvider:
    """Signs in whoever gives an address. Without `redirect_uri`, a client may name any."""

    client_id = "console"
    client_secret = "a secret: 100% +odd"

    def __init__(self, redirect_uri: str | None = None) -> None:
        self.redirect_uri = redirect_uri
        self.key = new_key()
        self.requests: list[str] = []  # their paths
        # Ways to spoil it. In the first three, None takes a field out.
        self.claims: dict = {}
        self.userinfo: dict = {}
        self.discovery: dict = {}
        self.sign = lambda claims: jwt.encode({"alg": "RS256", "kid": self.key.kid}, claims, self.key)
        self.answers: dict[str, tuple[int, str]] = {}  # a status and a body, by path
        self.stalls = False
        self._closing = threading.Event()
        self._codes: dict[str, dict] = {}
        self._people: dict[str, dict] = {}  # by access token

    def __enter__(self) -> "OidcProvider":
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.issuer = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def sign_in(self, url: str, email: str) -> dict[str, str]:
        """What a browser does at `url`. Gives the query with which it would come back."""
        connection = HTTPConnection("127.0.0.1", self._server.server_port, timeout=10)
        try:
            connection.request("POST", url.removeprefix(self.issuer), urlencode({"email": email}))
            response = connection.getresponse()
            assert response.status == 303, response.read()
            return dict(parse_qsl(urlsplit(response.headers["Location"]).query))
        finally:
            connection.close()

    def answer(self, path: str, query: dict, form: dict, authorization: str) -> tuple[int, dict | str]:
        self.requests.append(path)
        if self.stalls:
            self._closing.wait()
        if path in self.answers:
            return self.answers[path]
        match path:
            case "/.well-known/openid-configuration":
                return 200, self._discovery()
            case "/keys":
                return 200, {"keys": [self.key.as_dict(private=False)]}
            case "/authorize":
                return self._authorize(query, form)
            case "/token":
                return self._token(form, authorization)
            case "/userinfo" if person := self._people.get(authorization.removeprefix("Bearer ")):
                return 200, _changed(person, self.userinfo)
            case "/userinfo":
                return 401, {"error": "invalid_token"}
        return 404, {"error": "not_found"}

    def _discovery(self) -> dict:
        document = {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.issuer}/authorize",
            "token_endpoint": f"{self.issuer}/token",
            "userinfo_endpoint": f"{self.issuer}/userinfo",
            "jwks_uri": f"{self.issuer}/keys",
            "response_types_supported": ["code"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
            "token_endpoint_auth_methods_supported": ["client_secret_basic"],
        }
        return _changed(document, self.discovery)

    def _authorize(self, query: dict, form: dict) -> tuple[int, dict | str]:
        required = {"client_id": self.client_id, "response_type": "code", "code_challenge_method": "S256"}
        required["redirect_uri"] = self.redirect_uri or query.get("redirect_uri")
        if not required.items() <= query.items() or "openid" not in query.get("scope", "").split():
            return 400, {"error": "invalid_request"}
        if "email" not in form:
            return 200, _PAGE
        self._codes[code := secrets.token_urlsafe()] = query | {"email": form["email"]}
        return 303, f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}"

    def _token(self, form: dict, authorization: str) -> tuple[int, dict]:
        if "client_secret_basic" in self._discovery()["token_endpoint_auth_methods_supported"]:
            login = [*map(unquote_plus, b64decode(authorization.removeprefix("Basic ")).decode().split(":"))]
        else:
            login = [form.get("client_id"), form.get("client_secret")]
        if login != [self.client_id, self.client_secret]:
            return 401, {"error": "invalid_client"}
        asked = self._codes.pop(form.get("code"), {})
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        if (
            form.get("grant_type") != "authorization_code"
            or asked.get("code_challenge") != urlsafe_b64encode(digest).rstrip(b"=").decode()
            or asked["redirect_uri"] != form.get("redirect_uri")
        ):
            return 400, {"error": "invalid_grant"}
        person = {"sub": f"id-of-{asked['email']}", "email": asked["email"], "email_verified": True}
        self._people[access_token := secrets.token_urlsafe()] = person
        now = int(time.time())
        claims = {"iss": self.issuer, "aud": self.client_id, "iat": now, "exp": now + 300}
        id_token = self.sign(_changed(person | claims | {"nonce": asked.get("nonce")}, self.claims))
        return 200, {"token_type": "Bearer", "access_token": access_token, "id_token": id_token}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        form = dict(parse_qsl(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
        status, answer = self.server.provider.answer(
            url.path, dict(parse_qsl(url.query)), form, self.headers.get("Authorization", "")
        )
        is_json = isinstance(answer, dict)
        body = (json.dumps(answer) if is_json else answer).encode()
        self.send_response(status)
        if status == 303:
            self.send_header("Location", answer)
        self.send_header("Content-Type", "application/json" if is_json else "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        try:
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # the client gave up, as some tests want

    do_POST = do_GET

    def log_message(self, *arguments) -> None:
        pass
