"""The formats of dump."""
