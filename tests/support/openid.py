"""A loopback OpenID Connect provider."""

import base64
import hashlib
import json
import secrets
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt

CLIENT_ID, CLIENT_SECRET = "spark", "a client secret that is long enough"


class OpenIdProvider:
    """Serves its pages on a `web_server`. `person` is the claims of whoever is at the browser."""

    def __init__(self, server):
        self._server, self.person, self.audience = server, {}, CLIENT_ID
        self.settings = {
            "SPARK_OIDC_ISSUER": server.url,
            "SPARK_OIDC_CLIENT_ID": CLIENT_ID,
            "SPARK_OIDC_CLIENT_SECRET": CLIENT_SECRET,
        }
        names = ("authorization_endpoint", "token_endpoint", "userinfo_endpoint", "jwks_uri")
        discovery = {name: f"{server.url}/{name}" for name in names} | {"issuer": server.url}
        server.pages |= {
            "/.well-known/openid-configuration": lambda out: _send(out, discovery),
            "/authorization_endpoint": self._authorize,
            "/token_endpoint": self._token,
            "/userinfo_endpoint": lambda out: _send(out, self.person),
        }

    def _last(self, path):
        return next(each for each in reversed(self._server.requests) if each.path.startswith(path))

    def _authorize(self, out):
        self._asked = dict(parse_qsl(urlsplit(self._last("/authorization").path).query))
        self._code = secrets.token_hex()
        outcome = {"code": self._code} if self.person else {"error": "access_denied"}
        query = urlencode(outcome | {"state": self._asked["state"]})
        back = f"{self._asked['redirect_uri']}?{query}"
        out.write(f"HTTP/1.0 302 Found\r\nLocation: {back}\r\nContent-Length: 0\r\n\r\n".encode())

    def _token(self, out):
        form = dict(parse_qsl(self._last("/token").body.decode()))
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        assert base64.urlsafe_b64encode(digest).decode()[:-1] == self._asked["code_challenge"]
        assert (form["code"], form["client_secret"]) == (self._code, CLIENT_SECRET)
        claims = {"iss": self._server.url, "aud": self.audience, "exp": int(time.time()) + 300}
        id_token = jwt.encode(claims | self.person, CLIENT_SECRET)
        _send(out, {"access_token": "token", "token_type": "Bearer", "id_token": id_token})


def _send(out, data):
    body = json.dumps(data)
    head = f"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    out.write(f"{head}\r\n\r\n{body}".encode())
