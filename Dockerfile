FROM python:3.13-slim-trixie

# postgresql-client is for `backup` and `restore`. Its major version, 17 in this Debian, matches compose.yaml's server.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git postgresql-client \
    && rm -rf /var/lib/apt/lists/*

COPY requirements.txt /tmp/
RUN pip install --no-cache-dir --requirement /tmp/requirements.txt
COPY . /tmp/source
RUN pip install --no-cache-dir --no-deps /tmp/source && rm -rf /tmp/source

RUN useradd --uid 10001 --create-home countersign \
    && install --directory --owner countersign --mode 700 /data
USER 10001
WORKDIR /home/countersign
ENV COUNTERSIGN_DATA_DIR=/data PYTHONUNBUFFERED=1
VOLUME /data
EXPOSE 8000

ENTRYPOINT ["countersign"]
CMD ["serve", "--host", "0.0.0.0"]
