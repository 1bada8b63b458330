"""What every layer stands on: compiled kernels, threads, vector instructions, progress and errors."""
