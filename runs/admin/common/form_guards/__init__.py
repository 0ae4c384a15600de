"""What every form of the console gets. `runs.admin.common.pages.Page` applies all of it.

- `repeats`: a form that is sent twice does its work once.
- `state` and `restoring`: a form that is saved over another's change is shown again, not saved.
- `logins` and `drafts`: a form that is sent after its login has ended is kept until the next login.
"""
