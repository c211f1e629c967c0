"""Simulated study designs."""
