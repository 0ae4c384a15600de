"""Rows come in blocks of consecutive ids, and the indexes behind the lists are divided by block.

So a new entry lands near the last one, and a range of values can be searched a few blocks at a time.
"""

from django.db import models

BLOCK_BITS = 16


class Block(models.Func):
    # A literal, since SQLite does not match a parameter to an index's expression.
    template = f"(%(expressions)s >> {BLOCK_BITS})"
    output_field = models.BigIntegerField()
