"""A model that admins have set up, which teams and repositories can choose."""

from datetime import timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models.functions import Upper
from django.utils import timezone

from agent.contract import ModelSettings
from agent.llm.capacity import SMALLEST_CONTEXT
from reviews.audit.watch import Watched
from reviews.sealing import OtherKey, unseal

LARGEST_CONTEXT = 100_000_000


def _price_field(help_text: str) -> "models.DecimalField[Decimal | None, Decimal | None]":
    return models.DecimalField(
        max_digits=12, decimal_places=4, null=True, blank=True, validators=[MinValueValidator(0)], help_text=help_text
    )


def profile_field(help_text: str) -> "models.ForeignKey[Any, ModelProfile | None]":
    """A choice of model. A chosen profile cannot be deleted, which would send the code to the default model."""
    return models.ForeignKey(
        "teams.ModelProfile", models.PROTECT, null=True, blank=True, related_name="+", help_text=help_text
    )


def model_label(spec: str, profile: str) -> str:
    """Two profiles may name one model, on different servers or at different prices."""
    return f"{profile} ({spec})" if profile else spec


class ModelProfile(Watched):
    name = models.CharField(max_length=100, help_text="What teams and repositories call it.")
    spec = models.CharField(
        "provider and model",
        max_length=200,
        help_text="gemini-NAME, vertex:NAME, openai:NAME, azure:DEPLOYMENT, anthropic:NAME, or an Ollama model's name.",
    )
    url = models.CharField("address", max_length=1000, blank=True, help_text="Empty: the provider's own.")
    sealed_key = models.TextField(blank=True, editable=False)
    context_tokens = models.PositiveIntegerField(
        "context size",
        null=True,
        blank=True,
        validators=[MinValueValidator(SMALLEST_CONTEXT), MaxValueValidator(LARGEST_CONTEXT)],
        help_text="In tokens, prompt and reply together. Empty: what is usual for the provider.",
    )
    input_price = _price_field("For a million tokens of input. Empty: not known.")
    output_price = _price_field("For a million tokens of output. Use one currency for all models.")
    cached_price = _price_field("For a million tokens of input that its cache served. Empty: as other input.")

    class Meta:
        verbose_name = "model"
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                Upper("name"), name="one_model_per_name", violation_error_message="A model has that name already."
            )
        ]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        self.name, self.spec, self.url = self.name.strip(), self.spec.strip(), self.url.strip()
        model = ModelSettings(self.spec)
        if self.spec and len(model.model_id.split()) != 1:
            raise ValidationError({"spec": "Give the model's name as its provider spells it, without spaces."})
        if model.provider == "azure" and not self.url:
            raise ValidationError({"url": "Azure OpenAI needs the address of your resource."})
        if self.url and (fault := _fault_in_address(self.url)):
            raise ValidationError({"url": fault})

    @property
    def destination(self) -> tuple[str, list[str]]:
        """The provider, scheme and host that its key is sent to."""
        return ModelSettings(self.spec).provider, self.url.strip().lower().split("/")[:3]

    def model_settings(self) -> ModelSettings:
        try:
            key, fault = unseal(self.sealed_key), ""
        except OtherKey:
            key, fault = "", f"The key of the model {self} was stored under another encryption key. Enter it again."
        return ModelSettings(
            name=self.spec,
            url=self.url,
            api_key=key,
            timeout=settings.REVIEW_MODEL_TIMEOUT,
            max_calls=settings.REVIEW_MODEL_CALLS,
            context_tokens=self.context_tokens,
            input_price=self.input_price,
            output_price=self.output_price,
            cached_price=self.cached_price,
            profile=self.name,
            fault=fault,
        )


class ModelCheck(models.Model):
    """A test that an admin asked for. A worker fills in how it went."""

    PATIENCE = timedelta(minutes=5)

    profile = models.ForeignKey(ModelProfile, models.CASCADE, related_name="checks")
    asked_at = models.DateTimeField(default=timezone.now)
    passed = models.BooleanField(null=True, help_text="Empty until it ends.")
    outcome = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"Test of {self.profile}"

    @property
    def is_awaited(self) -> bool:
        return self.passed is None and timezone.now() - self.asked_at < self.PATIENCE


def _fault_in_address(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and len(url.split()) == 1
    except ValueError:
        is_whole = False
    if not is_whole:
        return "Give a whole address, which starts with http:// or https://."
    if "@" in parts.netloc or "key=" in parts.query.lower():
        return "An address is shown and logged, so it may hold no password or key. Enter that as the key."
    return ""
