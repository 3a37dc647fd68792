FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv==0.13.15
ENV UV_PROJECT_ENVIRONMENT=/opt/wmdp UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /src
# The dependencies first, so that a change to the source reuses their layer.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --extra postgres --no-install-project
COPY README.md ./
COPY wmdp wmdp
COPY wmdp_engine wmdp_engine
COPY service service
COPY migrations migrations
COPY examples examples
RUN uv sync --frozen --no-dev --extra postgres --no-editable

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home wmdp && install -d -o wmdp -g wmdp -m 700 /data
COPY --from=build /opt/wmdp /opt/wmdp
# Compiled code depends on the processor, so it is made on the first start and kept with the data.
ENV PATH=/opt/wmdp/bin:$PATH NUMBA_CACHE_DIR=/data/compiled \
    WMDP_DATA_DIR=/data WMDP_HOST=0.0.0.0 WMDP_PORT=8000
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=10s --start-period=5m CMD ["python", "-P", "-c", \
    "import os, httpx; httpx.get(f'http://127.0.0.1:{os.environ[\"WMDP_PORT\"]}/readyz', trust_env=False).raise_for_status()"]
ENTRYPOINT ["wmdp"]
CMD ["serve"]
