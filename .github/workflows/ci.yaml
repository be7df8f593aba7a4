name: CI

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: debian:bookworm
      # The tests make networks and mounts of their own.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
