"""Where compiled work runs: the SIMD target, jobs, and the team of threads."""
