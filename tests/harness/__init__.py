"""What the tests and the benchmarks share."""

from pathlib import Path

TOP = Path(__file__).parent.parent.parent
