"""The choices that repositories and connections share."""

from django.db import models


class Host(models.TextChoices):
    GITHUB = "github", "GitHub"
    GITLAB = "gitlab", "GitLab"
    GITEA = "gitea", "Gitea or Forgejo"
    GIT = "git", "Local git"


class GateMode(models.TextChoices):
    OFF = "off", "Off"
    FINDINGS = "findings", "Until its findings are decided, and a risky one is approved"
    SIGN_OFF = "sign-off", "Until a lead who did not contribute approves it"
