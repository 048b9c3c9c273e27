name: Localizer
description: Answers an issue with the files and methods that its fix is most likely to change.

inputs:
  token:
    description: >-
      Reads the code and the pull requests, and writes comments. The run's own token, a GitHub
      App's installation token or a personal access token.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v7
      id: python
      with:
        python-version: "3.15"

    - name: Name the caches
      id: plan
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      # hashFiles sees only the workspace, and the action is outside it.
      run: |
        cd "$GITHUB_ACTION_PATH"
        sources=$(find bot localizer pyproject.toml deploy/install -type f -exec sha256sum {} + | sort)
        digest() { printf '%s\n' "$@" | sha256sum | cut -c 1-20; }
        # Runs for events that any user can trigger cannot write caches.
        case "$GITHUB_EVENT_NAME" in
          push | schedule | workflow_dispatch) saves=true ;;
          *) saves=false ;;
        esac
        {
          echo "directory=$RUNNER_TEMP/localizer"
          echo "environment=$(digest "$sources" "$PYTHON" "$RUNNER_ARCH" "${ImageOS:-}")"
          echo "encoder=$(digest "$sources" "${LOCALIZER_ENCODER:-}")"
          echo "saves=$saves"
        } >> "$GITHUB_OUTPUT"

    - uses: actions/cache/restore@v6
      id: environment
      with:
        path: ${{ steps.plan.outputs.directory }}/environment
        key: localizer-environment-${{ steps.plan.outputs.environment }}

    - name: Install
      if: steps.environment.outputs.cache-hit != 'true'
      shell: bash
      env:
        DIRECTORY: ${{ steps.plan.outputs.directory }}
        PYTHON: ${{ steps.python.outputs.python-path }}
        TORCH_INDEX_URL: https://download.pytorch.org/whl/cpu
      run: sh "$GITHUB_ACTION_PATH/deploy/install" "$DIRECTORY/environment"

    - uses: actions/cache/save@v6
      if: steps.plan.outputs.saves == 'true' && steps.environment.outputs.cache-hit != 'true'
      with:
        path: ${{ steps.plan.outputs.directory }}/environment
        key: ${{ steps.environment.outputs.cache-primary-key }}

    - uses: actions/cache/restore@v6
      id: encoder
      with:
        path: ${{ steps.plan.outputs.directory }}/models
        key: localizer-encoder-${{ steps.plan.outputs.encoder }}

    # An entry cannot be changed, so each run has its own and starts from the latest.
    - uses: actions/cache/restore@v6
      id: home
      with:
        path: ${{ steps.plan.outputs.directory }}/home
        key: localizer-home-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: localizer-home-

    - name: Handle the event
      id: bot
      shell: bash
      env:
        DIRECTORY: ${{ steps.plan.outputs.directory }}
        HF_HOME: ${{ steps.plan.outputs.directory }}/models
        LOCALIZER_HOME: ${{ steps.plan.outputs.directory }}/home
        LOCALIZER_GITHUB_TOKEN: ${{ inputs.token }}
      run: '"$DIRECTORY/environment/bin/localizer-bot" action'

    - uses: actions/cache/save@v6
      if: steps.plan.outputs.saves == 'true' && steps.encoder.outputs.cache-hit != 'true'
      with:
        path: ${{ steps.plan.outputs.directory }}/models
        key: ${{ steps.encoder.outputs.cache-primary-key }}

    # After a failure too: the next run goes on with the index and the backfill.
    - uses: actions/cache/save@v6
      if: ${{ !cancelled() && steps.plan.outputs.saves == 'true' && steps.bot.outcome != 'skipped' }}
      with:
        path: ${{ steps.plan.outputs.directory }}/home
        key: ${{ steps.home.outputs.cache-primary-key }}
