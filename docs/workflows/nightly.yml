# Adds the newest commit to the history, publishes the report, and fails on a step that ckflow.yaml does not accept.
name: Nightly benchmarks
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions: {}
concurrency: nightly-benchmarks
env:
  # Fill in what pip should install, such as git+URL@COMMIT.
  CKFLOW_SOURCE: ""
jobs:
  measure:
    # Another branch's commit would become the end of the history.
    if: ${{ github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch }}
    # A history needs like machines. Name a runner of your own, if you have one.
    runs-on: ubuntu-latest
    permissions:
      contents: write
    outputs:
      upload: ${{ steps.upload.outcome }}
    steps:
      - uses: actions/checkout@v4
        with:
          # All commits, without their files. They place the commits that no night measured.
          fetch-depth: 0
          filter: blob:none
      - name: Install
        # Add what your build needs.
        run: pipx install --force "${CKFLOW_SOURCE:?fill it in at the top of the workflow}"
      - name: Pull
        run: ckflow pull nightly
      - name: Measure
        env:
          CKFLOW_MEASURED_BY: ${{ github.workflow }}
          CKFLOW_JOB_URL: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
        # A failed point gives exit code 1. It is pushed like any other, and the last step reports it.
        run: ckflow run benchmarks.yaml --retry-failed -e nightly || [ $? = 1 ]
      - name: Push
        run: ckflow push nightly
      - name: Report
        run: ckflow report nightly -o "$RUNNER_TEMP/site/index.html"
      - id: upload
        uses: actions/upload-pages-artifact@v3
        with:
          path: ${{ runner.temp }}/site
      - name: Judge
        # The first night exits with 2, as there is nothing to judge it against.
        run: |
          status=0
          steps=$(ckflow show history nightly --gate --format markdown 2> "$RUNNER_TEMP/gate.txt") || status=$?
          sed 's/^/    /' "$RUNNER_TEMP/gate.txt" | tee -a "$GITHUB_STEP_SUMMARY"
          printf '\n%s\n' "$steps" >> "$GITHUB_STEP_SUMMARY"
          exit "$status"
  publish:
    needs: measure
    # A night that fails is published too. A fork keeps its report as the run's artifact.
    if: ${{ !cancelled() && needs.measure.outputs.upload == 'success' && !github.event.repository.fork }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v4
