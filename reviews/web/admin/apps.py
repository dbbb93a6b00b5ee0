from django.contrib.admin import apps


class PortalAdminConfig(apps.AdminConfig):
    default_site = "reviews.web.admin.site.PortalAdminSite"
