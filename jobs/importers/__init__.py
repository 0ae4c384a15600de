"""Jobs that are kept in files.

`crontab` and `yaml_files` each turn a file into a `Wishes`, without the database. `sets` compares that with
what is stored, and applies the difference.
"""
