"""The plugin, its SQL functions and its worker."""
