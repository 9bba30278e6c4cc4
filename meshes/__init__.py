"""Shipped meshes, and the script that builds them."""
