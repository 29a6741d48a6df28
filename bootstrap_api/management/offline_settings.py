"""The settings of `render`, which works without the service's store.

Nothing here comes from the environment or the data folder, so neither a bad setting nor an unreadable key
file can stop it, and it cannot reach the real database.
"""

import secrets

INSTALLED_APPS = ["bootstrap_api"]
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
