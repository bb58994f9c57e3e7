FROM python:3.12.11-slim-bookworm

# The CPU build first: the default one brings gigabytes of CUDA libraries.
RUN pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode --torch-backend cpu "torch>=2.16"
COPY . /src
RUN pip install --no-cache-dir /src && rm -r /src \
    && useradd --create-home --uid 1000 slotstream \
    && install --directory --owner slotstream --mode 700 /state

USER 1000
VOLUME /state
EXPOSE 8750
ENTRYPOINT ["slotstream"]
