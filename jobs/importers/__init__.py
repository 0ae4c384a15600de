"""Import jobs from crontabs and YAML files, and export them as YAML. One file's jobs are its *set*.

`file_text` reads a file, `crontab.reader` or `yaml_files.reader` turns the text into a `ParsedFile`, and
`sync` compares that with the stored set, validates the plan, applies it and reports on it.
"""
