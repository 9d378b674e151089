name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ['v*']

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 50
    strategy:
      matrix:
        node: [20, 24]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: {node-version: '${{ matrix.node }}', cache: npm}
      - uses: actions/checkout@v4
        with: {repository: lerocha/chinook-database, path: .chinook, sparse-checkout: ChinookDatabase/DataSources}
      - run: mv .chinook "$RUNNER_TEMP/chinook"
      - run: npm ci
      - run: npm run lint
      - run: npm run typecheck
      - run: npm test
      - run: npm run test:slow
      - run: npm run test:faults
      - run: npm run test:model
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: readers
          create-args: -c conda-forge pandas pyarrow pyiceberg=0.11.1 boto3 seaweedfs=4.18
          micromamba-root-path: ${{ runner.temp }}/micromamba
      - run: |
          bin=$RUNNER_TEMP/micromamba/envs/readers/bin
          printf 'SLUICE_TEST_PYTHON=%s\nSLUICE_TEST_ICEBERG_BIN=%s\n' "$bin/python" "$bin" >> "$GITHUB_ENV"
      - run: SLUICE_CHINOOK_DIR="$RUNNER_TEMP/chinook/ChinookDatabase/DataSources" npm run test:acceptance
      - run: npm run test:install

  cluster:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    env:
      SLUICE_TEST_IMAGE: sluice:test
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: {node-version: 24, cache: npm}
      - uses: azure/setup-helm@v4
      - uses: helm/kind-action@v1
        with: {cluster_name: sluice}
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends postgresql prometheus
      - run: npm ci
      - run: docker build -t "$SLUICE_TEST_IMAGE" . && kind load docker-image "$SLUICE_TEST_IMAGE" --name sluice
      - name: Let the tests and the pods reach each other
        run: |
          network() { docker inspect -f "{{.NetworkSettings.Networks.kind.$1}}" sluice-control-plane; }
          sudo ip route add 10.244.0.0/16 via "$(network IPAddress)"
          sudo ip route add 10.96.0.0/16 via "$(network IPAddress)"
          kind get kubeconfig --name sluice > "$RUNNER_TEMP/kubeconfig"
          echo "SLUICE_TEST_HOST_IP=$(network Gateway)" >> "$GITHUB_ENV"
          echo "SLUICE_TEST_KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"
      - run: npm run test:cluster

  # The repository variable REGISTRY names the host of GitHub's container registry.
  release:
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    if: github.ref_type == 'tag'
    needs: [test, cluster]
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with: {registry: '${{ vars.REGISTRY }}', username: '${{ github.actor }}', password: '${{ github.token }}'}
      - name: Publish the image and the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          image=$REGISTRY/${GITHUB_REPOSITORY,,}
          test "$version" = "$(jq -r .version package.json)"
          docker buildx build --platform linux/amd64,linux/arm64 --push -t "$image:$version" .
          sed -i "s|repository: sluice$|repository: $image|" charts/sluice/values.yaml
          helm package charts/sluice --version "$version" --app-version "$version"
          helm push "sluice-$version.tgz" "oci://$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"
