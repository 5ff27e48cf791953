"""The config's sections. Each file declares its keys and reads them into core values."""
