"""Benchmarks beside the peers. `python3 -m bench --help` says how to run them."""
