from django.urls import path

from reviews.web.notices import views

app_name = "notices"
urlpatterns = [
    path("", views.preferences, name="preferences"),
    path("chat/", views.connect_chat, name="connect_chat"),
    path("chat/remove/", views.disconnect_chat, name="disconnect_chat"),
    path("<str:channel>/test/", views.test, name="test"),
]
