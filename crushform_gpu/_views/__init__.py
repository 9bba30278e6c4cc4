"""Reports, pictures and exports, made from a run file alone."""
