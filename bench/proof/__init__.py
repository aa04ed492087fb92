"""Proves ortserve on a GPU. It runs on strange hosts: Python 3.10, PyTorch and transformers are all that it needs.

The first process imports neither library. It hands jobs to workers, which it can kill, and writes the report.
"""
