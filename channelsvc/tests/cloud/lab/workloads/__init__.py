"""What tenants make in the cloud: networks, and guests on them."""
