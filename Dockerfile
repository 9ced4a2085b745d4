FROM python:3.12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++
WORKDIR /source
COPY . .
RUN python -m venv /opt/fusecost && /opt/fusecost/bin/pip install --no-cache-dir '.[parquet,postgres]'

FROM python:3.12-slim
# LightGBM, which only training loads, needs OpenMP.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --no-create-home fusecost && install -d -o fusecost /store
COPY --from=build /opt/fusecost /opt/fusecost
ENV PATH=/opt/fusecost/bin:$PATH
USER 10001
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=15s \
  CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz', timeout=4)"]
# It starts closed: requests need the token in FUSECOST_TOKEN, or else one that it makes up and writes to its log.
# To need none, set FUSECOST_NO_AUTH=1, and FUSECOST_ALLOW_HOST=localhost to keep other sites' pages out.
CMD ["fusecost", "serve", "--host", "0.0.0.0", "--port", "8000", "--make-token"]
