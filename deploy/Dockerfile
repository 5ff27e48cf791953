# From the repository's root: docker build -f deploy/Dockerfile -t mxfleet .

# python-olm has wheels for Python up to 3.12.
FROM python:3.12-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY src src
COPY agents agents
RUN python -m venv /opt/mxfleet \
 && /opt/mxfleet/bin/pip install --no-cache-dir --constraint requirements.lock '.[all]'

FROM python:3.12-slim-bookworm
# git is for workspaces.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends git \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 1000 --user-group --home-dir /fleet --no-create-home mxfleet \
 && install -d -o mxfleet -g mxfleet /fleet
COPY --from=build /opt/mxfleet /opt/mxfleet
# The SSH library needs a user name, even with a --user that is not in /etc/passwd.
ENV PATH=/opt/mxfleet/bin:$PATH USER=mxfleet
USER 1000:1000
WORKDIR /fleet
EXPOSE 8750
ENTRYPOINT ["mxfleet"]
CMD ["run"]
