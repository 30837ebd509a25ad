"""Cross-validating several systems on one table, and the report that sets them side by side."""
