"""Stress tests: long runs with damaged files, kills and signals. They share the benchmarks' tools."""
