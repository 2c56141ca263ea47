"""Load tests, the capacity search and its report."""
