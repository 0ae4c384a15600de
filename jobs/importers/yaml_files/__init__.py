"""Read jobs from YAML (`reader`, using `parser` and `scalars`), and write them as YAML (`writer`)."""
