"""Scenarios and hit logs: from files to a validated plan."""
