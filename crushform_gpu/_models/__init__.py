"""Vehicle models: meshes, panes and parts in body space."""
