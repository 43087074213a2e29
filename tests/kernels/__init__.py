"""Tests of the custom-op library, and the helpers that they share with its fuzzer and benchmarks."""
