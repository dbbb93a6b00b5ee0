from django.contrib import admin
from django.urls import URLPattern, URLResolver, include, path

from portal.metrics import metrics
from reviews.api.webhooks import connection_webhook, webhook
from reviews.web.authors import authors_page

urlpatterns: list[URLPattern | URLResolver] = [
    path("", include("reviews.web.accounts.urls")),
    path("api/v1/", include("reviews.api.urls")),
    path("webhooks/<int:repository_id>/", webhook, name="webhook"),
    path("webhooks/connections/<int:connection_id>/", connection_webhook, name="connection_webhook"),
    path("for-authors/<path:token>/", authors_page, name="authors_page"),
    path("metrics", metrics, name="metrics"),
    path("insights/", include("reviews.web.insights.urls")),
    path("settings/notifications/", include("reviews.web.notices.urls")),
    path("audit/", include("reviews.web.audit.urls")),
    path("", include("reviews.web.urls")),
    path("admin/", admin.site.urls),
]
