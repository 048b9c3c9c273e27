// Calls each REST route of the fake GitLab through Gitbeaker, a client written for the real one.
import { Gitlab } from "@gitbeaker/rest";

const { host, token, projectId, projectPath, userId, commit } = JSON.parse(process.argv[2]);
const api = new Gitlab({ host, token });
const issueIid = 1;

await api.requester.get("version"); // Gitbeaker wraps only the newer /metadata.
const { username } = await api.Users.showCurrentUser();
await api.Users.all({ username });
await api.Users.show(userId);
await api.PersonalAccessTokens.show();
await api.Projects.show(projectPath, { statistics: true });
await api.ProjectMembers.all(projectId, { includeInherited: true });
await api.ProjectMembers.show(projectId, userId, { includeInherited: true });

await api.RepositoryFiles.showRaw(projectId, "shop/cart.py", "main");
await api.Commits.all(projectId);
const { parent_ids: parentIds } = await api.Commits.show(projectId, commit);
const { diffs } = await api.Repositories.compare(projectId, parentIds[0], commit);

const issues = await api.Issues.all({ projectId, perPage: 2 });
await api.Issues.all({ projectId, state: "closed" });
await api.Issues.show(issueIid, { projectId });
await api.IssueStateEvents.all(projectId, issueIid);
await api.Issues.allRelatedMergeRequests(projectId, issueIid);
const [mergeRequest] = await api.Issues.allClosedByMergeRequestst(projectId, issueIid);
await api.MergeRequests.show(projectId, mergeRequest.iid);

const note = await api.IssueNotes.create(projectId, issueIid, "First", { internal: true });
await api.IssueNotes.edit(projectId, issueIid, note.id, { body: "Second" });
await api.IssueNotes.show(projectId, issueIid, note.id);
const notes = await api.IssueNotes.all(projectId, issueIid);
await api.IssueNotes.all(projectId, issueIid, { activityFilter: "only_activity" });
await api.IssueNoteAwardEmojis.award(projectId, issueIid, note.id, "eyes");
await api.IssueNoteAwardEmojis.all(projectId, issueIid, note.id);
await api.IssueNotes.remove(projectId, issueIid, note.id);

const hook = await api.ProjectHooks.add(projectId, "https://bot.invalid/first");
await api.ProjectHooks.edit(projectId, hook.id, "https://bot.invalid/second");
await api.ProjectHooks.all(projectId);

console.log(
  JSON.stringify({
    issues: issues.map((issue) => issue.iid),
    notes: notes.map(({ body, internal }) => [body, internal]),
    paths: diffs.map((diff) => diff.old_path),
  }),
);
