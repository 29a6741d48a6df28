"""Every setting, read from the environment. Importing this file creates nothing on disk."""

from typing import Any
from urllib.parse import urlsplit

import platformdirs
from django.conf import global_settings

from bootstrap_api import limits, sealing
from bootstrap_api.server import environment as env

# The service

DATA_DIR = env.read("BOOTSTRAP_API_DATA_DIR", env.parse_folder, platformdirs.user_data_path("bootstrap-api"))
TOKEN_TTL = env.read("BOOTSTRAP_API_TOKEN_TTL", env.parse_ttl, 900)
KEEP_KEYS_DAYS = env.read("BOOTSTRAP_API_KEEP_KEYS_DAYS", env.parse_days, 30)
WORKLOAD_NETWORKS: env.Networks = env.read("BOOTSTRAP_API_WORKLOAD_NETWORKS", env.parse_networks, ())

DEFAULT_BIND = "127.0.0.1:8443"
GIVEN_PUBLIC_URL = env.read("BOOTSTRAP_API_PUBLIC_URL", env.parse_public_url, "")
PUBLIC_URL = GIVEN_PUBLIC_URL or f"https://{DEFAULT_BIND}"  # `serve` follows its --bind
CSRF_TRUSTED_ORIGINS = [GIVEN_PUBLIC_URL] if GIVEN_PUBLIC_URL else []  # a proxy may change the Host

TLS_CERTIFICATE = env.read("BOOTSTRAP_API_TLS_CERTIFICATE", env.parse_certificates, "")
TLS_KEY = env.read("BOOTSTRAP_API_TLS_KEY", str, "")
BEHIND_PROXY = env.read("BOOTSTRAP_API_BEHIND_PROXY", env.parse_flag, False)
PUBLIC_CA = env.read("BOOTSTRAP_API_PUBLIC_CA", env.parse_public_ca, "")

ENCRYPTION_KEY_FILE = DATA_DIR / "encryption-key"
ENCRYPTION_KEYS: list[str] = env.read("BOOTSTRAP_API_ENCRYPTION_KEYS", sealing.parse_keys, [])
REREADS_KEY_FILE = not ENCRYPTION_KEYS
ENCRYPTION_KEYS = ENCRYPTION_KEYS or env.read_key_file(ENCRYPTION_KEY_FILE)
SECRET_KEY, *SECRET_KEY_FALLBACKS = env.derive_secret_keys(ENCRYPTION_KEYS)

STORAGES = {
    **global_settings.STORAGES,
    "snapshots": env.read(
        "BOOTSTRAP_API_SNAPSHOT_URL",
        env.parse_snapshot_url,
        {
            "BACKEND": "bootstrap_api.server.snapshot_folder.Folder",
            "OPTIONS": {"location": DATA_DIR / "snapshots"},
        },
    ),
}

# The database

_SQLITE = "django.db.backends.sqlite3"
_database: dict[str, Any] = env.read(
    "DATABASE_URL", env.parse_database_url, {"ENGINE": _SQLITE, "NAME": str(DATA_DIR / "db.sqlite3")}
)
if _database["ENGINE"] == _SQLITE:
    _database["ENGINE"] = "bootstrap_api.server.sqlite"
    _database["CONN_MAX_AGE"] = None  # closing the last connection would checkpoint the whole WAL
    _database["OPTIONS"] = {
        "init_command": "PRAGMA journal_mode=WAL",
        # A transaction that reads first cannot wait for the write lock later: it fails at once.
        "transaction_mode": "IMMEDIATE",
        "timeout": 60,
    }
else:
    _database["ENGINE"] = "bootstrap_api.server.postgres"
    _database["OPTIONS"] = {
        "application_name": "bootstrap-api",
        # Of several hosts, use the one that takes writes. A single host still serves reads as a standby.
        **({"target_session_attrs": "read-write"} if "," in _database["HOST"] else {}),
        "connect_timeout": 2,
        # If the server's host vanishes during a query, the query fails after ten seconds.
        "keepalives_idle": 5,
        "keepalives_interval": 1,
        "tcp_user_timeout": 10_000,
        **_database.get("OPTIONS", {}),
        "pool": {"min_size": 1, "max_size": 10, "timeout": 30},
    }
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Celery. Due work is in the database and a message only prompts a look at it, so one may be lost.

CELERY_BROKER_URL = env.read("CELERY_BROKER_URL", env.parse_broker_url, "")
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any]
if CELERY_BROKER_URL:
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "global_keyprefix": "bootstrap-api:",  # another application may use the same Redis database
        # A sender must not wait for a Redis that is down.
        "socket_connect_timeout": 1,
        "socket_timeout": 5,
        "max_retries": 0,
    }
    if urlsplit(CELERY_BROKER_URL).scheme == "rediss":
        # kombu's default is to verify nothing. Any `ssl_` option in the URL replaces this setting, and
        # then redis-py's defaults apply, which verify both the certificate and the host name.
        CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": "required", "ssl_check_hostname": True}
else:
    CELERY_BROKER_URL = "folder://localhost"  # unused, but kombu warns about a URL with no host
    CELERY_BROKER_TRANSPORT = "bootstrap_api.server.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {"folder": DATA_DIR / "broker"}
CELERY_TASK_DEFAULT_QUEUE = "bootstrap-api"
CELERY_BROKER_CONNECTION_MAX_RETRIES = None  # the worker keeps trying to reconnect
CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_POOL = "threads"  # tasks spend their time waiting for workload clusters
CELERY_WORKER_CONCURRENCY = 1024  # never reached: threads start on demand, and the runner limits each type
CELERY_WORKER_PREFETCH_MULTIPLIER = 0  # no limit: with one, the threads idle until the next poll times out

# Django

CHECK_LOCKS = False  # the tests set this, so that a write that lacks its lock fails
DEBUG = False
ALLOWED_HOSTS = ["*"]  # the Host header goes into no URL but the examples on /docs
ROOT_URLCONF = "bootstrap_api.urls"
APPEND_SLASH = False
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.REQUEST_BYTES
USE_I18N = False
USE_TZ = True
TIME_ZONE = "UTC"

INSTALLED_APPS = [
    "bootstrap_api",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
]

# Sessions, users and messages load lazily, so an API request makes no query for them.
MIDDLEWARE = [
    "bootstrap_api.admin.errors.ErrorPages",
    "bootstrap_api.api.middleware.Observer",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

SECURE_HSTS_SECONDS = 3600  # short, because it applies to every port of the host
SILENCED_SYSTEM_CHECKS = [
    "security.W005",  # HSTS for subdomains is for the domain's owner to choose
    "security.W021",  # so is the HSTS preload list
    "security.W008",  # no redirect to HTTPS is needed: the port speaks plain HTTP only to a proxy
]

REST_FRAMEWORK = {
    "EXCEPTION_HANDLER": "bootstrap_api.api.status.handle_exception",
    "UNAUTHENTICATED_USER": None,
}

# The admin

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "libraries": {"inspection": "bootstrap_api.admin.tags"},
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]
STATIC_URL = "/admin/static/"
WHITENOISE_USE_FINDERS = True  # straight from the installed packages, with no `collectstatic`
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
CSRF_FAILURE_VIEW = "bootstrap_api.admin.answer_stale_form"
LOGIN_REDIRECT_URL = "admin:index"
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = "/admin/"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True

# Logs

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "bootstrap_api.server.logs.JsonLines"}},
    "filters": {
        # Django logs every 4xx and 5xx, and here a 503 is the usual way to say "not yet".
        "crashes": {"()": "django.utils.log.CallbackFilter", "callback": lambda record: record.exc_info},
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "bootstrap_api": {"level": "INFO"},
        "django": {"handlers": [], "level": "WARNING"},
        "psycopg.pool": {"level": "ERROR"},  # the caller logs a failure to connect
        "django.request": {"filters": ["crashes"]},
    },
}
