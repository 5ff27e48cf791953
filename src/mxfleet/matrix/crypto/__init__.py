"""End-to-end encryption. No lock on keys or on the store is held while the network is awaited."""
