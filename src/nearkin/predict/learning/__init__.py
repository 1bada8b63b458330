"""What makes the default model accurate: learned column weights, an additive trend and a blend of kernels."""
