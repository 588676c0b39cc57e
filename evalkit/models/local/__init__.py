"""What both local engines share: templates, sampling, stop rules, byte decoding, prefix reuse and scoring."""

import os

# OpenMP's idle threads spin, and so take the time of those that have work whenever another process, such as a training
# run, is busy. It reads this once, as torch or llama.cpp loads.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
