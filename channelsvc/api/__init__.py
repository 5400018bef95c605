"""The REST API. Start at ``routes``; ``deploy`` builds the WSGI stack."""
