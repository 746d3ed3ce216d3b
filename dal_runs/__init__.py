"""Stores and manages the runs of dal.py, and sums up their results."""
