"""Held-out loss and fitting time of the tuned forest and its peers: python -m bench.accuracy"""
