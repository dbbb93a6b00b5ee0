from django.urls import path, re_path
from drf_spectacular.views import SpectacularAPIView

from reviews.api import (
    approvals,
    audit,
    authors,
    commits,
    deep,
    outside,
    reading,
    repositories,
    reviews,
    signing,
    teams,
)
from reviews.api.errors import no_such_route

app_name = "api"
urlpatterns = [
    path("schema/", SpectacularAPIView.as_view(authentication_classes=[]), name="schema"),
    path("reviews/", reviews.ReviewList.as_view(), name="reviews"),
    path("reviews/<uuid:id>/", reviews.ReviewDetail.as_view(), name="review"),
    path("reviews/<uuid:id>/changes/", reading.Changes.as_view(), name="changes"),
    path("reviews/<uuid:id>/read/", reading.Read.as_view(), name="read"),
    path("reviews/<uuid:id>/withdraw/", reviews.Withdraw.as_view(), name="withdraw-review"),
    path("reviews/<uuid:id>/retry/", reviews.Retry.as_view(), name="retry"),
    path("reviews/<uuid:id>/deep/", deep.DeepReview.as_view(), name="deep-review"),
    path("reviews/<uuid:id>/held-back/<int:held_id>/restore/", reviews.Restore.as_view(), name="restore"),
    path("reviews/<uuid:id>/sign/", signing.Sign.as_view(), name="sign"),
    path("reviews/<uuid:id>/override/", signing.Override.as_view(), name="override"),
    path("reviews/<uuid:id>/reopen/", signing.Reopen.as_view(), name="reopen"),
    path("reviews/<uuid:id>/dismiss/", signing.Dismiss.as_view(), name="dismiss"),
    path("reviews/<uuid:id>/hand-over/", authors.HandOver.as_view(), name="hand-over"),
    path("findings/", authors.Findings.as_view(), name="findings"),
    path("findings/<int:finding_id>/state/", reviews.Settle.as_view(), name="settle-finding"),
    path("sarif/", reviews.Sarif.as_view(), name="sarif"),
    path("approvals/", approvals.ApprovalList.as_view(), name="approvals"),
    path("approvals/<uuid:id>/", approvals.ApprovalDetail.as_view(), name="approval"),
    path("approvals/<uuid:id>/decisions/", approvals.Decisions.as_view(), name="decisions"),
    path("approvals/<uuid:id>/assignee/", approvals.Assignee.as_view(), name="assignee"),
    *outside.urlpatterns,
    *audit.urlpatterns,
    *commits.urlpatterns,
    *repositories.urlpatterns,
    *teams.urlpatterns,
    re_path("", no_such_route, name="no-such-route"),
]
