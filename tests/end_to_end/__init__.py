"""The promises that take several parts together."""
