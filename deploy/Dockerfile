# From the repository's root:
#   docker build -f deploy/Dockerfile -t dsparse .
#   docker build -f deploy/Dockerfile -t dsparse-gpu --build-arg GPU_PACKAGES='cupy-cuda13x[ctk]' .
FROM python:3.13-slim

ARG GPU_PACKAGES=""
COPY pyproject.toml README.md /src/
COPY dsparse /src/dsparse
RUN set -f && pip install --no-cache-dir "/src[anndata,s3,deploy]" $GPU_PACKAGES && rm -r /src
COPY deploy/example_job.py /opt/dsparse/

# Dask loads the files in /etc/dask, which is where a job's credentials are mounted.
RUN useradd --create-home --uid 1000 dsparse && install -d -o dsparse /etc/dask
USER 1000
WORKDIR /home/dsparse
CMD ["dsparse", "--help"]
