from django import forms
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from reviews.errors import Invalid
from reviews.oversight import access, erasing
from reviews.oversight.secret import Secret
from reviews.web.requests import whole_number


class EraseForm(forms.Form):
    secret = forms.CharField(
        label="The leaked text",
        widget=forms.Textarea({"rows": 3, "autocomplete": "off", "spellcheck": "false"}),
        help_text="Exactly as it appears, letter case included. Each line is looked for by itself.",
    )
    reason = forms.CharField(required=False, max_length=1000, help_text="For the log. Optional.")

    def clean_secret(self) -> Secret:
        try:
            return Secret(self.cleaned_data["secret"])
        except Invalid as error:
            raise forms.ValidationError(error.detail) from None


@sensitive_post_parameters()
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
@login_required
def erase(request: HttpRequest) -> HttpResponse:
    access.require_admin(request.user)
    if "drop" in request.POST:
        erasing.drop_kept_out(whole_number(request.POST, "drop"))
        return redirect("audit:erase")
    form = EraseForm(request.POST if request.method == "POST" else None, label_suffix="")
    if not form.is_valid():
        context = {"form": form, "kept_out": erasing.kept_out()}
        return render(request, "audit/erase.html", context, status=400 if form.errors else 200)
    secret = form.cleaned_data["secret"]
    if "confirm" in request.POST:
        report = erasing.erase(secret, form.cleaned_data["reason"])
        return render(request, "audit/erase.html", {"form": EraseForm(label_suffix=""), "report": report, "done": True})
    report, lines = erasing.survey(secret), len(secret.by_line())
    partial = sum(0 < len(match.lines) < lines for match in report.matches)
    return render(request, "audit/erase.html", {"form": form, "report": report, "lines": lines, "partial": partial})
