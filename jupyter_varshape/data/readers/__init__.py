"""One reader for each family of formats. Each gives a file's values as stored, and what they mean."""
