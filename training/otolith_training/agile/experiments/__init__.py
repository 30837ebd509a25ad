"""The agile paper's experiments, played from a segment table in place of a person."""
