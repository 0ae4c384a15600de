"""Makes Django's admin site the Tickbook console."""

from django.contrib import admin

admin.site.site_header = admin.site.site_title = "Tickbook"
admin.site.index_title = "Console"
admin.site.site_url = None
admin.site.enable_nav_sidebar = False  # The header has the links, and the lists need the width.
