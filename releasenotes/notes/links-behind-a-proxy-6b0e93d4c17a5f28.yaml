---
fixes:
  - |
    The API's links had a double slash, as in ``/channel//v1/``, when a proxy
    or a WSGI server gave it a prefix that ends in ``/``.
