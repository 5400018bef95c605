"""What users set: channels, bindings, rules and quotas."""
