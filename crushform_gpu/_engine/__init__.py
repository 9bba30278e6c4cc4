"""The step: device arrays, kernel launches and the units' state machines."""
