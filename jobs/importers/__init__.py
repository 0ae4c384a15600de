"""Import jobs from crontabs and YAML files, and export them as YAML.

The jobs that one file made are its *set*. An import has these steps:

1. `file_text` reads the file as text.
2. `crontab.reader` or `yaml_files.reader` turns the text into job specs (`specs`).
3. `sync` compares the specs with the stored set, validates the plan, applies it and reports on it.
"""
