"""llama.cpp's C API, loaded with the way of waiting that suits the machine just now."""

import os

from evalkit.models.local.machine import has_free_cores

# llama.cpp's threads meet after every operation, so waking them each time is slow. Where cores are free, they spin.
# This changes no result, and OpenMP reads it once, as it loads.
if has_free_cores():
    os.environ.setdefault("GOMP_SPINCOUNT", "300000")

import llama_cpp as llama

__all__ = ["llama"]
