name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

concurrency:
  group: release

jobs:
  checks:
    uses: ./.github/workflows/ci.yml

  publish:
    needs: checks
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
      # Signing has no key: the certificate names this workflow and the tag.
      id-token: write
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 26
          registry-url: https://registry.npmjs.org
      - uses: mamba-org/setup-micromamba@v2
      - uses: docker/setup-buildx-action@v3
      - uses: sigstore/cosign-installer@v3

      - name: Check the tag against the package's version
        run: |
          version=$(jq -r .version package.json)
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but package.json says $version"
            exit 1
          fi
          {
            echo "VERSION=$version"
            echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}"
            echo "CHARTS=oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
            echo "ASSETS=$RUNNER_TEMP/assets"
          } >> "$GITHUB_ENV"

      - name: Pack the package, the chart and the manifests
        run: |
          npm ci --ignore-scripts
          mkdir "$ASSETS" "$ASSETS/npm" "$ASSETS/chart"
          npm pack --pack-destination "$ASSETS/npm"
          helm=$(node sandbox/install-tools.ts helm)
          echo "HELM=$helm" >> "$GITHUB_ENV"
          sed -i "s|^  repository: eks-node-labeler$|  repository: $IMAGE|" charts/eks-node-labeler/values.yaml
          runbook=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/operations.md
          sed -i "s|^    runbookUrl: docs/operations.md$|    runbookUrl: $runbook|" charts/eks-node-labeler/values.yaml
          grep -qF "$runbook" charts/eks-node-labeler/values.yaml
          node scripts/manifests.ts
          grep -qF "$IMAGE:$VERSION" deploy/eks-node-labeler.yaml
          "$helm" package charts/eks-node-labeler --destination "$ASSETS/chart"

      - name: Build the image and start it as the chart does
        run: |
          docker buildx build --load --tag candidate .
          [[ $(docker run --rm --read-only --cap-drop ALL --network none candidate --version) == "$VERSION" ]]

      - name: Push the image and the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          "$HELM" registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker buildx build --push --platform linux/amd64,linux/arm64 --sbom=true --provenance=true \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --metadata-file "$RUNNER_TEMP/image.json" --tag "$IMAGE:$VERSION" .
          "$HELM" push "$ASSETS/chart/eks-node-labeler-$VERSION.tgz" "$CHARTS" 2>&1 | tee "$RUNNER_TEMP/chart.txt"

      - name: Sign the image and the chart by digest, and verify the signatures
        run: |
          image=$(jq -er '."containerimage.digest"' "$RUNNER_TEMP/image.json")
          chart=$(grep -oP '^Digest: \Ksha256:[0-9a-f]{64}' "$RUNNER_TEMP/chart.txt")
          for artifact in "$IMAGE@$image" "${CHARTS#oci://}/eks-node-labeler@$chart"; do
            cosign sign --yes "$artifact"
            cosign verify "$artifact" \
              --certificate-identity "$GITHUB_SERVER_URL/$GITHUB_WORKFLOW_REF" \
              --certificate-oidc-issuer https://token.actions.githubusercontent.com
          done

      - name: Publish to npm, if the repository has a token
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
        if: env.NODE_AUTH_TOKEN != ''
        run: |
          if [[ $VERSION == *-* ]]; then tag=next; else tag=latest; fi
          npm publish "$ASSETS/npm/eks-node-labeler-$VERSION.tgz" --tag "$tag"

      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if [[ $VERSION == *-* ]]; then prerelease=true; else prerelease=false; fi
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$prerelease" \
            "$ASSETS/npm/eks-node-labeler-$VERSION.tgz" deploy/eks-node-labeler.yaml
