# A tag such as v0.1.0 builds every package and attaches them to a GitHub release. Run by hand, it only builds.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Ubuntu on offer, since a binary needs the glibc that it was built with.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup toolchain install stable --profile minimal --no-self-update && rustup default stable
      - run: scripts/build-packages "$RUNNER_TEMP/packages"
      - name: Run a turn from each package
        working-directory: ${{ runner.temp }}
        run: |
          python3 -m venv python
          python/bin/pip install packages/*.whl
          python/bin/kinet demo
          mkdir node
          cd node
          npm init --yes
          npm install zod@4
          npm install --offline ../packages/*.tgz
          node_modules/.bin/kinet --version
          cp "$GITHUB_WORKSPACE/clients/typescript/examples/agent.test.mjs" .
          node --test agent.test.mjs
      - name: Check the tag against Cargo.toml
        if: github.ref_type == 'tag'
        run: |
          if [ ! -f "$RUNNER_TEMP/packages/kinet-${GITHUB_REF_NAME#v}.tgz" ]; then
            echo "The tag $GITHUB_REF_NAME is not the version in Cargo.toml." >&2
            exit 1
          fi
      # Every platform builds the same `kinet` tarball, and one copy will do.
      - if: matrix.runner != 'ubuntu-22.04'
        run: rm "$RUNNER_TEMP"/packages/kinet-[0-9]*.tgz
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: ${{ runner.temp }}/packages
          if-no-files-found: error

  release:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum kinet-* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes kinet-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
