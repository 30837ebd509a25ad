"""The labelling page, which serves an agile project or a results store."""
