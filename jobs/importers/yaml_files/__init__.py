"""Read jobs from YAML (`reader`) and write them as YAML (`writer`).

`parser` builds a tree with line numbers, `scalars` gives its values their types, and `syntax_errors` explains
the errors of PyYAML.
"""
