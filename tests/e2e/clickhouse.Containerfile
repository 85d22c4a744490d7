# What tools/build-clickhouse-image makes, for machines that can pull a base. The context is tools/.
FROM docker.io/library/python:3.13-slim
RUN apt-get update && apt-get install --yes --no-install-recommends curl
RUN pip install --no-cache-dir --no-deps chdb-core==26.11.1
RUN pip install --no-cache-dir opentelemetry-sdk==1.46.2 opentelemetry-exporter-otlp-proto-http==1.46.2
COPY clickhouse-server.py /
CMD ["python3", "/clickhouse-server.py", "/data", "8123", "0.0.0.0"]
