# From the repository's root: docker build --file deploy/Dockerfile --tag brakeline .
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 --create-home brakeline \
    && install --directory --owner brakeline --mode 700 /var/lib/brakeline /app

RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[apprise,mcp]"

ENV BRAKELINE_MODE=cluster BRAKELINE_HOME=/var/lib/brakeline PYTHONUNBUFFERED=1
USER brakeline
WORKDIR /app
CMD ["brakeline", "worker"]
