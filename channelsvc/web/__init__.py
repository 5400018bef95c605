"""The embedded web server of the API and of the metrics ports."""
