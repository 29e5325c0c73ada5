"""Talking to Databricks: credentials, the request budget, retries and errors."""
