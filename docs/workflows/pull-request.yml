# Measures a pull request in turn with its base, comments, and fails on a loss that ckflow.yaml does not accept.
name: Benchmarks
on: pull_request
permissions:
  contents: read
  pull-requests: write
concurrency:
  group: benchmarks-${{ github.ref }}
  cancel-in-progress: true
env:
  # Fill in what pip should install, such as git+URL@COMMIT. A fork gets no repository variables, so it stands here.
  CKFLOW_SOURCE: ""
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          # HEAD is the merge commit, and HEAD~1 the base. The others show where an accepted commit lies.
          fetch-depth: 100
          persist-credentials: false
      - name: Install
        # Add what your build needs.
        run: pipx install --force "${CKFLOW_SOURCE:?fill it in at the top of the workflow}"
      - name: Measure
        # A failed point gives exit code 1, and the next step reports it.
        run: ckflow run benchmarks.yaml --commits HEAD~1,HEAD --interleave -e pr || [ $? = 1 ]
      - name: Judge
        run: ckflow compare commit=HEAD~1 commit=HEAD -e pr --gate --format markdown > "$RUNNER_TEMP/verdict.md"
      - name: Summarise
        if: ${{ !cancelled() }}
        run: |
          cd "$RUNNER_TEMP"
          # An earlier commit's verdict must not stay in the comment.
          [ -s verdict.md ] || echo "**No verdict.** The job's log says why." > verdict.md
          cat verdict.md >> "$GITHUB_STEP_SUMMARY"
      - name: Comment
        # A fork's token cannot write.
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GH_TOKEN: ${{ github.token }}
          COMMENTS_URL: ${{ github.event.pull_request.comments_url }}
          # Give each copy of this workflow its own.
          MARKER: <!-- ckflow benchmarks -->
        run: |
          cd "$RUNNER_TEMP"
          printf '%s\n\n' "$MARKER" | cat - verdict.md > comment.md
          gh api --paginate "$COMMENTS_URL" > own-comments --jq \
            '.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER))) | .url'
          if [ -s own-comments ]; then
            gh api --silent --method PATCH "$(head -n 1 own-comments)" --field body=@comment.md
          else
            gh api --silent --method POST "$COMMENTS_URL" --field body=@comment.md
          fi
