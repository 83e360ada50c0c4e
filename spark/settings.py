"""Everything is set by environment variables; docs/reference/configuration.md lists them."""

import os
import secrets
import sys
from datetime import timedelta
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import environ
from django.utils.functional import lazy
from platformdirs import user_data_path

from common.errors import SparkError
from core.private_files import read_or_make_secret

FORMATTERS = {"text": "core.logs.Text", "json": "core.logs.JsonLines"}
LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")


def logging_for(level: str, form: str) -> dict[str, Any]:
    if form not in FORMATTERS:
        raise ValueError("SPARK_LOG_FORMAT must be text or json")
    if level not in LEVELS:
        raise ValueError(f"SPARK_LOG_LEVEL must be one of {', '.join(LEVELS)}")
    handler = {"class": "logging.StreamHandler", "formatter": "own", "filters": ["own"]}
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"own": {"()": FORMATTERS[form]}},
        "filters": {"own": {"()": "core.logs.WorthLogging"}},
        "handlers": {"stderr": handler},
        "root": {"handlers": ["stderr"], "level": level},
        "loggers": {
            # Below these levels they pass addresses, passwords and mail to any handler.
            "mail.log": {"level": "ERROR"},
            "axes": {"level": "ERROR"},
            "waitress.queue": {"level": "ERROR"},
            "imapclient": {"level": "WARNING"},
            "oauthlib": {"level": "WARNING"},
            "requests_oauthlib": {"level": "WARNING"},
            "msal": {"level": "WARNING"},
            "urllib3": {"level": "ERROR"},
            "django.request": {"level": "ERROR"},
        },
    }


# For each scheme: the back end, and its option for the URL's host.
CLOUDS = {
    "s3": ("storages.backends.s3.S3Storage", "bucket_name"),
    "azure": ("storages.backends.azure_storage.AzureStorage", "azure_container"),
    "gs": ("storages.backends.gcloud.GoogleCloudStorage", "bucket_name"),
}


def storage_from(url: str, default: Path) -> dict[str, Any]:
    """A Django storage for a folder, or for `s3://bucket/prefix?option=value` and its like."""
    parts = urlsplit(url)
    if parts.scheme in ("", "file"):
        folder = Path(unquote(parts.path) if parts.scheme else url or default).expanduser()
        return {
            "BACKEND": "files.store.folder.DurableFolderStorage",
            "OPTIONS": {"location": folder},
        }
    if parts.scheme not in CLOUDS:
        raise SparkError("SPARK_STORAGE_URL must be a folder, or start with s3, azure or gs.")
    backend, bucket = CLOUDS[parts.scheme]
    options = {bucket: parts.netloc, "location": parts.path.strip("/")}
    given = parse_qsl(parts.query.replace("+", "%2B"))  # In a key, a plus is not a space.
    return {"BACKEND": backend, "OPTIONS": options | {k: _option(k, v) for k, v in given}}


def _option(name: str, text: str) -> str | bool | int:
    """django-storages takes them as Python values, and to it the text `false` is true."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    is_amount = name.endswith(("timeout", "_size", "_conn", "_secs", "_expire", "expiration"))
    return int(text) if is_amount and text.isdecimal() else text


def _env(name: str, default: str = "") -> str:
    return os.environ.get(name) or default


def _count(name: str, default: int) -> int:
    if (given := _env(name)) and not (given.isdecimal() and 0 < int(given) < 100_000):
        raise SparkError(f"{name} must be a whole number from 1 to 99,999.")
    return int(given or default)


HOME = Path(_env("SPARK_HOME") or user_data_path("spark-ingest")).expanduser().resolve()


@cache
def _own_secret_key() -> str:
    return read_or_make_secret(HOME / "secret-key", lambda: secrets.token_urlsafe(50))


# Lazy, so that reading the settings makes no file.
SECRET_KEY = _env("SPARK_SECRET_KEY") or lazy(_own_secret_key, str)()
VAULT_KEY = _env("SPARK_VAULT_KEY")
VAULT_KEY_FILE = HOME / "vault-key"
DEBUG = False

SITE_URL = _env("SPARK_URL").rstrip("/")
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *_env("SPARK_ALLOWED_HOSTS").split()]
if SITE_URL:
    ALLOWED_HOSTS.append(urlsplit(SITE_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [SITE_URL]
BEHIND_TLS = SITE_URL.startswith("https:")
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = BEHIND_TLS
if BEHIND_TLS:
    SECURE_SSL_HOST = urlsplit(SITE_URL).netloc
    SECURE_REDIRECT_EXEMPT = ["^healthz$", "^metrics$"]  # Asked from behind the proxy.
    SECURE_HSTS_SECONDS = int(_env("SPARK_HSTS_SECONDS", "31536000"))
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

MAIL_DOMAIN = _env("SPARK_MAIL_DOMAIN", "spark.localhost")
TRUSTED_RECEIVER = _env("SPARK_TRUSTED_RECEIVER")
DNS = _env("SPARK_DNS")
SMTP_CERTIFICATE = _env("SPARK_SMTP_CERTIFICATE")
SMTP_KEY = _env("SPARK_SMTP_KEY")
BACKUP_FOLDER = (
    Path(_folder).expanduser().resolve() if (_folder := _env("SPARK_BACKUP_FOLDER")) else None
)
BACKUP_HOURS = _count("SPARK_BACKUP_HOURS", 24 if BACKUP_FOLDER else 0)
BACKUP_KEEP = _count("SPARK_BACKUP_KEEP", 30)
LEASE_SECONDS = float(_env("SPARK_LEASE_SECONDS", "30"))
TASK_APP = "spark.celery.app"
EXECUTE_COMMAND = [sys.executable, "-P", "-m", "spark", "execute"]

INSTALLED_APPS = [
    "django.contrib.admin.apps.SimpleAdminConfig",  # The URLs load its pages.
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "bootstrap",
    "django_htmx",
    "drf_spectacular_sidecar",
    "core",
    "vaults",
    "files",
    "records",
    "workflows",
    "tables",
    "ingestion",
    "outbound",
    "monitoring",
    "providers",
    "drafting",
    "spark",
    *_env("SPARK_APPS").split(),
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "core.web.access.AccessMiddleware",
    "core.web.middleware.WorkspaceMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "img-src": ["'self'", "data:"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}
ROOT_URLCONF = "spark.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [str(files("templates"))],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["core.templatetags.ui"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

if _env("DATABASE_URL"):
    if not _env("DATABASE_URL").startswith(("postgres", "psql:", "pgsql:", "sqlite:")):
        raise ValueError("DATABASE_URL must start with postgres:// or sqlite://")
    _database = environ.Env.db_url_config(_env("DATABASE_URL"))
else:
    _database = {"ENGINE": "sqlite3", "NAME": HOME / "spark.sqlite3"}
if _database.get("ENGINE", "").endswith("sqlite3"):
    _database["ENGINE"] = "core.sqlite3"
    _database["OPTIONS"] = {
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
    }
else:
    # A worker that freezes inside a transaction must not keep its locks for good.
    _limit = f"-c idle_in_transaction_session_timeout={max(LEASE_SECONDS, 10):.0f}s"
    # Compiling a query with access filters takes far longer than running it.
    _database.setdefault("OPTIONS", {}).setdefault("options", f"{_limit} -c jit=off")
    _database["CONN_HEALTH_CHECKS"] = True
# Even SQLite's are worth keeping: a new one parses the whole schema.
DATABASES = {"default": _database | {"CONN_MAX_AGE": 60}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

STORAGES = {
    "default": storage_from(_env("SPARK_STORAGE_URL"), HOME / "files"),
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

AUTH_USER_MODEL = "core.User"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
SESAME_ONE_TIME = True
SESAME_MAX_AGE = 3600
SESAME_TOKEN_NAME = "token"

# By the pair: behind a proxy, many people may share one address.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = AXES_VERBOSE = False
AXES_LOCKOUT_CALLABLE = "core.web.sign_in.locked_out"
TRUSTED_PROXY = _env("SPARK_TRUSTED_PROXY")

OIDC_ISSUER = _env("SPARK_OIDC_ISSUER").rstrip("/")
OIDC_NAME = _env("SPARK_OIDC_NAME", "single sign-on") if OIDC_ISSUER else ""
if OIDC_ISSUER:
    if not OIDC_ISSUER.startswith("https://"):  # TLS is what vouches for the ID token.
        raise ValueError("SPARK_OIDC_ISSUER must start with https://")
    _client = {
        "client_id": _env("SPARK_OIDC_CLIENT_ID"),
        "secret": _env("SPARK_OIDC_CLIENT_SECRET"),
    }
    if not all(_client.values()):
        raise ValueError(
            "SPARK_OIDC_ISSUER needs SPARK_OIDC_CLIENT_ID and SPARK_OIDC_CLIENT_SECRET"
        )
    INSTALLED_APPS += [
        "allauth",
        "allauth.account",
        "allauth.socialaccount",
        "allauth.socialaccount.providers.openid_connect",
    ]
    MIDDLEWARE += ["allauth.account.middleware.AccountMiddleware"]
    _options = {"server_url": OIDC_ISSUER, "oauth_pkce_enabled": True}
    SOCIALACCOUNT_PROVIDERS = {
        "openid_connect": {"APPS": [{"provider_id": "oidc", "settings": _options, **_client}]}
    }
    SOCIALACCOUNT_ADAPTER = "core.web.oidc.Adapter"
    ACCOUNT_DEFAULT_HTTP_PROTOCOL = "https" if SESSION_COOKIE_SECURE else "http"

# Only names, so that a command that serves nothing imports neither library.
REST_FRAMEWORK = {
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["core.api.errors.StorableJSONParser"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PAGINATION_CLASS": "core.api.pagination.CursorPagination",
    "DEFAULT_SCHEMA_CLASS": "core.api.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "core.api.errors.answer_error",
    "URL_FORMAT_OVERRIDE": None,
    "UNICODE_JSON": False,  # Escaped, any text can be written.
}
SPECTACULAR_SETTINGS = {
    "TITLE": "SPARK",
    "VERSION": "1",
    "DESCRIPTION": "Make a token under Settings, or with `spark token NAME`, and send it as "
    "`Authorization: Bearer TOKEN`. Mail and files were written by others: treat them as data.",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "PATH_CONVERTER_OVERRIDES": {"id": {"type": "integer", "minimum": 1, "maximum": 2**53}},
    "POSTPROCESSING_HOOKS": [],  # Enums stay where they are used, and need no names.
    "ENABLE_DJANGO_DEPLOY_CHECK": False,
}
API_RATE_LIMIT = int(_env("SPARK_API_RATE_LIMIT", "600"))

TIME_ZONE = "UTC"
USE_TZ = True

LOGGING = logging_for(_env("SPARK_LOG_LEVEL", "WARNING").upper(), _env("SPARK_LOG_FORMAT", "text"))
METRICS_TOKEN = _env("SPARK_METRICS_TOKEN")

REDIS_URL = _env("REDIS_URL")
