from celery import shared_task

from reviews.notices import announcing, sending


@shared_task(name=announcing.SEND_TASK)
def send(channel: str) -> None:
    sending.start_sender(channel)
