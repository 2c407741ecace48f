"""The crash-safe directory."""
