"""Read and describe the cases of a study."""
