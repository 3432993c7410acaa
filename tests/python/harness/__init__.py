"""Starts the gateway and the servers behind it for the Python tests."""
