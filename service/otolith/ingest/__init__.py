"""Archives of recordings to a store of results, and the store to exports and reports."""
