"""Tests that run the manual's examples, and check its links and tables against the code."""
