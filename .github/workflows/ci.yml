name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # pip clones the checkout, to test installing from a git URL
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  testcontainers:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: make test ARGS="-m kafka"
        env:
          BAYOU_TEST_BROKERS: docker

  compose:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: echo "BAYOU_TOKEN=$(openssl rand -hex 24)" > .env
      - run: docker compose up --build --wait learner dashboard
      - run: docker compose run --rm -T feed
      - name: The model has learned, and the dashboard answers on the host
        timeout-minutes: 5
        run: |
          until docker compose exec -T learner bayou inspect --model demo --json | jq --exit-status --slurp '.[0].events > 0'; do
            sleep 2
          done
          curl --fail --silent --show-error http://127.0.0.1:8000/healthz
      - if: failure()
        run: docker compose logs
