"""Google's consent page and token endpoint."""

import hashlib
import json
import secrets
from base64 import urlsafe_b64encode
from functools import cache
from urllib.parse import parse_qsl, urlsplit

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

from tests.support.google.replies import Refusal, Reply

CLIENT_ID, CLIENT_SECRET = "1234.apps.example", "GOCSPX-not-to-be-seen"
ROBOT = "spark@project.iam.example"
PEM = serialization.Encoding.PEM


@cache
def _key():
    return rsa.generate_private_key(65537, 2048)


def key_file(token_uri="https://127.0.0.1:1/not-the-configured-one"):
    pem = _key().private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    info = {"client_email": ROBOT, "private_key": pem.decode(), "token_uri": token_uri}
    return json.dumps({"type": "service_account", "private_key_id": "1", **info})


class _Denied(Exception):
    pass


class OAuth:
    def __init__(self, mailboxes):
        self._mailboxes = mailboxes
        self.access_tokens, self.refresh_tokens = {}, {}  # Each gives (user, scopes).
        self.delegated = {"https://www.googleapis.com/auth/gmail.readonly"}
        self.withholds_refresh_tokens = self.rotates = False
        self.lifetime = 3599
        self.new_access_token = lambda: f"ya29.{secrets.token_hex(1100)}"
        self.secrets = [CLIENT_SECRET]  # All that must never be shown.
        self.next_faults = []
        self.renewals = 0
        self._codes, self._consented = {}, set()

    def consent(self, url, user, untick=()):
        """Play the person in the browser. Gives the query that Google sends them back with."""
        asked = dict(parse_qsl(urlsplit(url).query))
        assert (asked["client_id"], asked["code_challenge_method"]) == (CLIENT_ID, "S256")
        anew = user not in self._consented or "consent" in asked.get("prompt", "").split()
        self._consented.add(user)
        code = f"4/{secrets.token_hex(12)}"
        scopes = [scope for scope in asked["scope"].split() if scope not in untick]
        self._codes[code] = asked, user, scopes, anew and asked["access_type"] == "offline"
        return {"state": asked["state"], "code": code, "scope": " ".join(scopes)}

    def new_refresh_token(self, user, scopes):
        self.secrets.append(token := f"1//{secrets.token_hex(20)}")
        self.refresh_tokens[token] = user, scopes
        return token

    def revoke(self):
        self.access_tokens.clear()
        self.refresh_tokens.clear()

    def bearer(self, authorization):
        if grant := self.access_tokens.get((authorization or "").removeprefix("Bearer ")):
            return grant
        raise Refusal(401, "authError", "Invalid Credentials")

    def token(self, form):
        if self.next_faults:
            raise self.next_faults.pop(0)
        grants = {
            "authorization_code": self._redeem,
            "refresh_token": self._refresh,
            "urn:ietf:params:oauth:grant-type:jwt-bearer": self._delegate,
        }
        try:
            user, scopes, lasting = grants[form["grant_type"]](form)
        except _Denied as denial:
            # Repeating the request shows whether the description is passed on.
            return Reply(400, {"error": str(denial), "error_description": f"Bad request: {form}"})
        self.secrets.append(token := self.new_access_token())
        self.access_tokens[token] = user, scopes
        body = {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}
        body["refresh_token"] = self.new_refresh_token(user, scopes) if lasting else None
        return Reply(200, body | {"scope": " ".join(scopes)})

    def _check_client(self, form):
        if (form.get("client_id"), form.get("client_secret")) != (CLIENT_ID, CLIENT_SECRET):
            raise _Denied("invalid_client")

    def _redeem(self, form):
        self._check_client(form)
        if form["code"] not in self._codes:
            raise _Denied("invalid_grant")
        asked, user, scopes, lasting = self._codes.pop(form["code"])
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        proof = urlsafe_b64encode(digest).decode().rstrip("=")
        if (proof, form["redirect_uri"]) != (asked["code_challenge"], asked["redirect_uri"]):
            raise _Denied("invalid_grant")
        return user, scopes, lasting and not self.withholds_refresh_tokens

    def _refresh(self, form):
        self._check_client(form)
        if not (grant := self.refresh_tokens.get(form["refresh_token"])):
            raise _Denied("invalid_grant")
        self.renewals += 1
        if self.rotates:
            del self.refresh_tokens[form["refresh_token"]]
        return *grant, self.rotates

    def _delegate(self, form):
        public = _key().public_key().public_bytes(PEM, serialization.PublicFormat.PKCS1)
        self.secrets.append(form["assertion"])
        claims = jwt.decode(
            form["assertion"], public, audience="https://oauth2.googleapis.com/token"
        )
        user, scopes = claims.get("sub", ROBOT), claims["scope"].split()
        if user != ROBOT and user.lower() not in self._mailboxes:
            raise _Denied("invalid_grant")
        if not self.delegated.issuperset(scopes):
            raise _Denied("unauthorized_client")
        return user.lower(), scopes, False
