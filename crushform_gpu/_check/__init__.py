"""`crushform check`: whether each backend of this machine agrees with the CPU, and how fast it is."""
