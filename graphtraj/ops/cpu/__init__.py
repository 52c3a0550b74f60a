"""Numba kernels for the CPU, and the autograd functions around them."""
