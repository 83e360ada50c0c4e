from typing import Any

APPS = [
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
]
MIDDLEWARE = ["allauth.account.middleware.AccountMiddleware"]


def providers(issuer: str, client_id: str, secret: str) -> dict[str, Any]:
    # TLS is what vouches for the ID token.
    if not issuer.startswith("https://"):
        raise ValueError("SPARK_OIDC_ISSUER must start with https://")
    if not (client_id and secret):
        raise ValueError(
            "SPARK_OIDC_ISSUER needs SPARK_OIDC_CLIENT_ID and SPARK_OIDC_CLIENT_SECRET"
        )
    options = {"server_url": issuer, "oauth_pkce_enabled": True}
    app = {"provider_id": "oidc", "client_id": client_id, "secret": secret, "settings": options}
    return {"openid_connect": {"APPS": [app]}}
