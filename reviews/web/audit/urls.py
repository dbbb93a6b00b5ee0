from django.urls import path

from reviews.web.audit import downloads, entries, erasing, merges, passkeys, summary, verification

app_name = "audit"
urlpatterns = [
    path("", entries.log, name="log"),
    path("entries/<int:seq>/", entries.entry, name="entry"),
    path("timeline/<str:thread>/", entries.timeline, name="timeline"),
    path("merges/", merges.merges, name="merges"),
    path("merges/csv/", merges.export, name="merges_csv"),
    path("merges/summary/", summary.summary, name="merge_summary"),
    path("approvers/", entries.approvers, name="approvers"),
    path("passkeys/", passkeys.passkeys, name="passkeys"),
    path("passkeys/pins/", downloads.pins, name="pins"),
    path("verification/", verification.verification, name="verification"),
    path("reconciliation/", verification.reconciliation, name="reconciliation"),
    path("erase/", erasing.erase, name="erase"),
    path("entries/<int:seq>/receipt/", downloads.receipt, name="receipt"),
    path("entries/<int:seq>/manifest/", downloads.manifest, name="manifest"),
    path("export/<slug:form>/", downloads.export, name="export"),
    path("checkpoint/", downloads.checkpoint, name="checkpoint"),
    path("key/", downloads.key, name="key"),
]
