"""PyTorch, through transformers' own model classes."""

import os

# oneDNN keeps a kernel for each shape that it meets, and by default 1,024 of them: 170 MB.
# These are read at the first multiply, and hold the shapes of the fullest pass.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "192")
os.environ.setdefault("LRU_CACHE_CAPACITY", "48")
