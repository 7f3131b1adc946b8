"""A whole source through the pipeline: batches, buckets and threads."""
