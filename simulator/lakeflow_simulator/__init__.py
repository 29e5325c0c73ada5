"""A Databricks workspace on loopback, for the demo, tests and benchmarks. No part of it is public API.

A scenario plans runs, updates and queries at any time, past or future; the clock decides what shows.
Plans are in Unix seconds and in Databricks' own words.
"""
