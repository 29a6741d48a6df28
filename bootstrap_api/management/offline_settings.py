"""The settings of the commands that work without the service's store, such as `render` and `help`.

Nothing here comes from the environment or the data folder, so neither a bad setting nor an unreadable key
file can stop those commands, and they cannot reach the real database.
"""

import secrets

# Django finds commands in these, so they are the server's apps that have any.
INSTALLED_APPS = [
    "bootstrap_api",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False
LOGGING_CONFIG = None  # Django's default imports its error pages, to mail them

ENCRYPTION_KEYS = [secrets.token_hex()]
REREADS_KEY_FILE = False
PUBLIC_URL = "https://bootstrap-api.invalid"
TOKEN_TTL = 900
KEEP_KEYS_DAYS = 0
CHECK_LOCKS = False
