"""The HDF5 run file. Nothing here starts Taichi."""
