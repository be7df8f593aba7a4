# docs/releasing.md describes the variable and the secrets that this workflow reads.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  release:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
    env:
      IMAGE_REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
      INSTALL_PACKAGES: "1"
      RELEASE_TAG: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade tests build the last release from the history.
          fetch-depth: 0
          persist-credentials: false
      - name: Build the release, and run its files
        run: |
          sudo --preserve-env env PATH="$PATH" HOME="$HOME" sh -c 'scripts/check-release && scripts/check-install'
      - name: Push the image
        if: vars.IMAGE_REPOSITORY
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          version=${RELEASE_TAG#v}
          docker login --username "$REGISTRY_USER" --password-stdin "${IMAGE_REPOSITORY%%/*}" <<<"$REGISTRY_PASSWORD"
          docker load --input "dist/fleetgate-$version-image.tar.gz"
          docker tag "localhost/fleetgate:$version" "$IMAGE_REPOSITORY:$version"
          docker push "$IMAGE_REPOSITORY:$version"
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          page=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$RELEASE_TAG/docs/upgrading.md
          gh release create "$RELEASE_TAG" --verify-tag --notes "Read [what behaves differently]($page) before you upgrade." dist/*
