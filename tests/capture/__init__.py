"""Capture, from real sources."""
