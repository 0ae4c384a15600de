"""The guards that every form of the console gets. `runs.admin.common.pages.Page` applies them all.

- `repeated_forms`: a form that is sent twice does its work once.
- `stale_forms` and `snapshots`: a form that would overwrite someone else's change is shown again, not saved.
- `expired_logins`: a form that is sent after its login has expired is kept until the next login.
- `encryption`: what these guards store can be read only with the request that stored it.
"""
