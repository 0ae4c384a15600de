"""Makes Django's admin site the Tickbook console."""

from django.contrib import admin

from jobs.admin.overview import Overview
from jobs.models import Job

admin.site.site_header = admin.site.site_title = "Tickbook"
admin.site.index = Overview.as_view(section=admin.site.get_model_admin(Job))  # type: ignore[assignment, method-assign]
admin.site.site_url = None
admin.site.enable_nav_sidebar = False  # The header has the links, and the lists need the width.
