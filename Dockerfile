# The full image has compilers, for any dependency that has no wheel for this processor.
FROM python:3.13 AS build
COPY . /source
RUN python -m venv /opt/bayou && /opt/bayou/bin/pip install --no-cache-dir "/source[serve]"

FROM python:3.13-slim
RUN useradd --create-home --uid 10001 bayou
COPY --from=build /opt/bayou /opt/bayou
ENV PATH=/opt/bayou/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/bayou
ENTRYPOINT ["bayou"]
CMD ["--help"]
