from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

# Discovery happens here, so that schedulers, workers and task processes never import the admin's pages.
admin.autodiscover()

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", admin.site.urls),
    path("", include("jobs.api.urls")),
]

handler400 = "runs.api.errors.bad_request"
handler500 = "scheduler_project.web.error_page.server_error"
