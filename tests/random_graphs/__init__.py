"""Seeded random ONNX graphs, each compared with ONNX Runtime.

PYTHONPATH=tests .venv/bin/python -m random_graphs --first 0 --count 1000
"""
