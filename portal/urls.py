from django.contrib import admin
from django.urls import URLPattern, URLResolver, include, path

urlpatterns: list[URLPattern | URLResolver] = [
    path("", include("reviews.web.accounts.urls")),
    path("admin/", admin.site.urls),
]
