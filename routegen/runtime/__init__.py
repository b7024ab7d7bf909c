"""What every layer stands on: errors, limits, threads, MPI, and how kernels are compiled and cached."""
