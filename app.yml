# The GitHub App's manifest. `localizer-bot setup github` registers it, with your own address in
# each URL. GitHub reads it only then; `localizer-bot doctor` says what an older App lacks.
name: Localizer
description: Comments on new issues with the files and methods most likely to need the fix.
url: https://localizer.example.com
hook_attributes:
  url: https://localizer.example.com/webhooks/github
  active: true
callback_urls:
  - https://localizer.example.com/sign-in/github/callback
public: false

default_permissions:
  issues: write # Read the report, and post the comment.
  contents: read # Fetch the code and .github/localizer.yml.
  metadata: read # Required of every App. It also gives a user's role.
  pull_requests: read # Learn which change fixed an issue.

# `installation` and `installation_repositories` need no subscription.
default_events:
  - issues
  - issue_comment # /localize
  - push # Keeps the index current.
  - repository # Renames, transfers and archiving.
