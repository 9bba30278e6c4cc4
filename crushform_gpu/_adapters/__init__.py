"""Following other simulators while they run."""
