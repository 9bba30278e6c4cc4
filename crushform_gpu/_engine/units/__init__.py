"""The state machines of panes, parts and trunks."""
