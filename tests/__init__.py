"""All tests but pg_regress's, laid out like the sources. Those in C are unit tests."""
