"""End-to-end encryption. No code here holds the crypto store while it waits for the network."""
