from django.urls import path

from reviews.web.insights import views

urlpatterns = [path("", views.insights, name="insights")]
