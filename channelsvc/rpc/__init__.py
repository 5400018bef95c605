"""The versioned messages between API, conductors and agents."""
