"""What the inventory and the agents say, and the status derived from it."""
