# Build from the repository's root: docker build -f docker/Dockerfile .
FROM python:3.11-slim AS build
WORKDIR /source
COPY requirements.txt .
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir -r requirements.txt
COPY . .
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home bootstrap && install -d -o bootstrap -m 0700 /data
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH BOOTSTRAP_API_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 8443
HEALTHCHECK --interval=10s --start-period=60s CMD ["python", "-c", "import http.client as h, ssl, sys; c = h.HTTPSConnection('localhost', 8443, timeout=5, context=ssl.create_default_context(cafile='/data/ca.crt')); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["bootstrap-api"]
CMD ["serve", "--bind", "0.0.0.0:8443"]
