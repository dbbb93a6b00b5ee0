from django.urls import path

from reviews.web import approvals, authors, commits, repositories, rules, short_rules
from reviews.web.audit import releases
from reviews.web.inbox import first_run
from reviews.web.inbox.views import inbox
from reviews.web.review import consultations, deep, held_back, remarks, signing, source, views
from reviews.web.settings import views as settings
from reviews.web.threads import pull

app_name = "web"
urlpatterns = [
    path("", inbox, name="inbox"),
    path("first-run/hide/", first_run.hide, name="hide_first_run"),
    path("reviews/<uuid:review_id>/", views.review, name="review"),
    path("reviews/<uuid:review_id>/live/", views.live, name="review_live"),
    path("reviews/<uuid:review_id>/files/", views.review, name="files"),
    path("reviews/<uuid:review_id>/read/", views.mark, name="mark"),
    path("reviews/<uuid:review_id>/remarks/", remarks.remarks, name="remarks"),
    path("reviews/<uuid:review_id>/files/<int:position>/", views.file_lines, name="file"),
    path("reviews/<uuid:review_id>/files/<int:position>/context/", source.context_lines, name="context"),
    path("reviews/<uuid:review_id>/source/", source.source_file, name="source"),
    path("reviews/<uuid:review_id>/held-back/", held_back.held_back, name="held_back"),
    path("reviews/<uuid:review_id>/held-back/<int:held_id>/restore/", held_back.restore, name="restore"),
    path("reviews/<uuid:review_id>/sign/", signing.sign, name="sign"),
    path("reviews/<uuid:review_id>/preview/", signing.preview_post, name="preview_post"),
    path("reviews/<uuid:review_id>/preview/comment/", signing.preview_comment, name="preview_comment"),
    path("reviews/<uuid:review_id>/suggestion/", signing.suggestion, name="suggestion"),
    path("reviews/<uuid:review_id>/place/", signing.place_now, name="place"),
    path("reviews/<uuid:review_id>/override/", signing.override, name="override"),
    path("reviews/<uuid:review_id>/reopen/", signing.reopen, name="reopen"),
    path("reviews/<uuid:review_id>/dismiss/", signing.dismiss, name="dismiss"),
    path("reviews/<uuid:review_id>/withdraw/", views.withdraw, name="withdraw"),
    path("reviews/<uuid:review_id>/retry/", views.retry, name="retry"),
    path("reviews/<uuid:review_id>/again/", views.again, name="again"),
    path("reviews/<uuid:review_id>/deep/", deep.deep_review, name="deep_review"),
    path("reviews/<uuid:review_id>/hand-over/", authors.hand_over, name="hand_over"),
    path("reviews/<uuid:review_id>/questions/", consultations.consult, name="consult"),
    path("reviews/<uuid:review_id>/questions/<uuid:consultation_id>/", consultations.consultation, name="consultation"),
    path("findings/<int:finding_id>/state/", pull.settle, name="settle_finding"),
    path("findings/<int:finding_id>/retry/", pull.retry_answer, name="retry_answer"),
    path("approvals/<uuid:approval_id>/", approvals.approval, name="approval"),
    path("approvals/<uuid:approval_id>/live/", approvals.live, name="approval_live"),
    path("approvals/<uuid:approval_id>/preview/<uuid:proposal_id>/", approvals.preview, name="preview"),
    path("approvals/<uuid:approval_id>/reassign/", approvals.reassign, name="reassign"),
    path("repositories/", repositories.index, name="repositories"),
    path("repositories/<int:repository_id>/", repositories.detail, name="repository"),
    path("repositories/<int:repository_id>/pulls/<int:number>/", pull.pull, name="pull"),
    path("repositories/<int:repository_id>/commits/<slug:sha>/", commits.commit, name="commit"),
    path("repositories/<int:repository_id>/commits/<slug:sha>/review/", commits.review, name="review_commit"),
    path("repositories/<int:repository_id>/commits/<slug:sha>/explain/", commits.explain, name="explain_commit"),
    path("repositories/<int:repository_id>/releases/", releases.for_team, name="releases"),
    path("repositories/<int:repository_id>/ask/", repositories.ask, name="ask"),
    path("repositories/<int:repository_id>/lessons/", repositories.lesson, name="add_lesson"),
    path("repositories/<int:repository_id>/lessons/<int:lesson_id>/", repositories.lesson, name="lesson"),
    path("repositories/<int:repository_id>/mute/", repositories.mute, name="mute"),
    path("repositories/<int:repository_id>/unmute/", repositories.unmute, name="unmute"),
    path("repositories/<int:repository_id>/settings/", settings.repository_settings, name="repository_settings"),
    path("teams/<int:team_id>/", settings.team, name="team"),
    path("teams/<int:team_id>/defaults/", settings.defaults, name="team_defaults"),
    path("teams/<int:team_id>/lessons/", settings.lesson, name="add_team_lesson"),
    path("teams/<int:team_id>/lessons/<int:lesson_id>/", settings.lesson, name="team_lesson"),
    path("teams/<int:team_id>/rules/", rules.rules, name="rules"),
    path("teams/<int:team_id>/rules/add/", short_rules.add, name="add_rule"),
    path("teams/<int:team_id>/rules/try/", rules.try_condition, name="try_rule"),
    path("rules/<int:rule_id>/switch/", rules.switch, name="switch_rule"),
]
