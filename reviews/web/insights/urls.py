from django.urls import path

from reviews.web.insights import findings, overview, spending

urlpatterns = [
    path("", overview.insights, name="insights"),
    path("findings/", findings.findings, name="insights_findings"),
    path("findings.csv", findings.findings_csv, name="insights_findings_csv"),
    path("spending/", spending.spending, name="insights_spending"),
]
