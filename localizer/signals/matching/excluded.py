"""Finds the files that a report names although the index excludes them, such as vendored ones."""

from collections import defaultdict
from collections.abc import Collection, Container
from itertools import islice

from localizer.report.parser import Report
from localizer.report.paths import PathParts

_MAX_NAMED_FILES = 50


class ExcludedFiles:
    def __init__(self, paths: Collection[str], indexed_paths: Container[str]) -> None:
        """`paths` lists every file of the commit."""
        self._indexed_paths = indexed_paths
        excluded_names = {path.rpartition("/")[2] for path in paths if path not in indexed_paths}
        # Indexed files of the same name are included, since a report may mean one of them.
        self._paths_by_name: defaultdict[str, list[str]] = defaultdict(list)
        for path in paths:
            if (name := path.rpartition("/")[2]) in excluded_names:
                self._paths_by_name[name].append(path)

    def find_named(self, report: Report) -> dict[str, bool]:
        """Map each excluded path that `report` names to whether only a stack frame names it."""
        text_paths = [link.ref_and_path for link in report.links] + [p.path for p in report.paths]
        frame_paths = [frame.path for frame in report.frames if frame.path and not frame.is_system]
        is_frame_only: dict[str, bool] = {}
        for report_paths, is_frame in ((text_paths, False), (frame_paths, True)):
            for parts in dict.fromkeys(report_paths):
                if (path := self._match_path(parts)) and path not in self._indexed_paths:
                    is_frame_only.setdefault(path, is_frame)
        return dict(islice(is_frame_only.items(), _MAX_NAMED_FILES))

    def _match_path(self, parts: PathParts) -> str | None:
        """Return the longest path that `parts` ends with, else the only one that ends with it."""
        report_path, paths = "/" + "/".join(parts), self._paths_by_name.get(parts[-1], [])
        if suffixes := [path for path in paths if report_path.endswith(f"/{path}")]:
            return max(suffixes, key=len)
        longer_paths = [path for path in paths if path.endswith(report_path)]
        return longer_paths[0] if len(longer_paths) == 1 else None
