"""Heat's resource types for channels and bindings."""
