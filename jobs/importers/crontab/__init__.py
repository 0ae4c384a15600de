"""Read a crontab as Debian's cron, cronie or BusyBox's crond would.

`parser` splits it into lines, `reader` turns those into job specs, `reimport` matches the specs with the jobs
of the previous import, and `report` says what became of each line. The other modules serve these four.
"""
