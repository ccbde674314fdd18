# Gates pull requests on a soak of the project's PostgreSQL queue. It expects
# queue.yaml, from `leasesoak init postgres`, with thresholds of your own.
name: soak
on: pull_request

jobs:
  soak:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    services:
      postgres:
        image: postgres:16
        env:
          POSTGRES_HOST_AUTH_METHOD: trust
        ports: ["5432:5432"]
        options: --health-cmd pg_isready --health-interval 2s --health-retries 30
    steps:
      - uses: actions/checkout@v4
      - name: Install a release, which spares the minutes of a first build
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release download --repo leasesoak/leasesoak --pattern leasesoak_linux_amd64.tar.gz --output - |
            sudo tar -xz -C /usr/local/bin leasesoak
      - run: leasesoak run queue.yaml --target postgres://postgres@localhost/postgres --out soak
      - if: always()
        run: leasesoak report soak --format markdown >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: soak
          path: soak
