"""What the inventory says about networks, and what is known of agents."""
