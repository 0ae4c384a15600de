from django.contrib import admin
from django.urls import include, path
from shop import views

from jobs.api import health, metrics

admin.site.site_header = "Shop administration"

urlpatterns = [
    path("office/", admin.site.urls),
    path("tickbook/", include("jobs.api.urls")),
    path("tickbook/healthz/scheduling", health.scheduling),
    path("tickbook/metrics", metrics.metrics),
    path("api/sign-up/", views.sign_up),
]
