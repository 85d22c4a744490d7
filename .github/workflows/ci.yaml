name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      # .config/nextest.toml keeps the other tests away from one that is timed.
      - uses: taiki-e/install-action@v2
        with:
          tool: cargo-nextest
      - run: .ci/run

  image:
    if: github.ref_type == 'tag'
    needs: test
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      IMAGE: localhost/chsink:${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: tools/build-image "$IMAGE"
      - name: The binary runs, and is of the tag's version
        run: test "$(docker run --rm "$IMAGE" --version)" = "chsink ${GITHUB_REF_NAME#v}"
      - run: docker save --output chsink-image-${{ matrix.architecture }}.tar "$IMAGE"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.architecture }}
          path: chsink-image-*.tar

  chart:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: helm package charts/chsink --version "${GITHUB_REF_NAME#v}" --app-version "${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: chart
          path: chsink-*.tgz
