from django.contrib import admin
from django.urls import include, path
from shop import views

admin.site.site_header = "Shop administration"

urlpatterns = [
    path("office/", admin.site.urls),
    path("tickbook/", include("jobs.api.urls")),
    path("api/sign-up/", views.sign_up),
]
