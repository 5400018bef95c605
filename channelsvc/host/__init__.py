"""What the agent, relay and bridge share. Standard library only."""
