"""Kernels that judge and make the smaller and smoother versions of grown trees."""
