"""Jobs as code: reading and writing them in YAML."""
