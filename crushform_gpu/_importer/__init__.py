"""From any vehicle mesh to a model file: axes, unit, wheels, panes and parts."""
