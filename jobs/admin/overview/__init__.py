"""The page that answers "is all well?", for the viewer's teams."""

from jobs.admin.overview.page import Overview

__all__ = ["Overview"]
