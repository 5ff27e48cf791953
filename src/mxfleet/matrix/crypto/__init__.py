"""End-to-end encryption. The store is never held while the network is awaited."""
