"""Horizon's ``local_settings.py``."""

DEBUG = False
ALLOWED_HOSTS = ["controller", "127.0.0.1", "localhost"]
OPENSTACK_KEYSTONE_URL = "http://controller:5000/v3"
OPENSTACK_ENDPOINT_TYPE = "publicURL"
STATIC_ROOT = "/run/cloud/horizon/static"
SESSION_TIMEOUT = 86400

# One process serves it, so it can do without memcached.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.locmem.LocMemCache",
        # With the default, the entries of static files push sessions out.
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}
# Compile only the styles and scripts that are asked for, and each only once.
AVAILABLE_THEMES = [("default", "Default", "themes/default")]
COMPRESS_OFFLINE = False
COMPRESS_MTIME_DELAY = 86400

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}
