"""What the tests and the benchmarks share: throwaway clusters, and SQL files in sections."""
