"""Files to copy into Horizon's ``local/enabled``."""
