"""Clients for the HTTP APIs of Alertmanager and Prometheus."""
